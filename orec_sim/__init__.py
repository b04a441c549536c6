"""Open-ended 3D object learning with simulated teachers, robots and many agents at once."""

import pkgutil
from types import ModuleType

import lazy_loader
import wrapt

from orec_sim.utils.messages import install_fallback_handler

# Ray puts the working directory on its workers' path. Inside a checkout this package is then
# found first, and must still see the installed agents, teachers and scenes.
__path__ = pkgutil.extend_path(__path__, __name__)

# __init__.pyi lists the public names. Each is imported on first use, so that `orec-sim --help`
# and each worker load only what they need.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

install_fallback_handler()


# Gymnasium takes a tenth of a second to import, so this waits until somebody else has done that.
@wrapt.when_imported("gymnasium")
def _register_environments(gymnasium: ModuleType) -> None:
    gymnasium.register("Building-v0", "orec_sim.scenes.building.environment:BuildingEnv")
    gymnasium.register("Lesson-v0", "orec_sim.studies.stepping.environment:LessonEnv")


@wrapt.when_imported("pettingzoo")
def _register_team_environments(pettingzoo: ModuleType) -> None:
    module_name = "orec_sim.studies.team.environment"
    pettingzoo.register("parallel", "Team-v0", f"{module_name}:TeamEnv")
    pettingzoo.register("aec", "Team-v0", f"{module_name}:create_aec_environment")
