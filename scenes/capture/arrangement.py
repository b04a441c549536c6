"""What a scene is asked to arrange for one view."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from orec_sim.contracts import ViewKey
from orec_sim.errors import OrecError

from ..objects.model import Model
from ..simulation.bodies import SceneObject
from ..simulator import Simulator

InstancePool = Mapping[str, Sequence[int]]  # the one-based instances that may appear, by category


@dataclass(frozen=True)
class ArrangementRequest:
    """The objects that `SimulatedScene.arrange_objects` is to add for one view."""

    key: ViewKey  #: the category and the number of the view
    target: Model  #: the object that the view shows, to pass to `drop` or `place`
    upright: bool  #: whether the target should stand upright, as a detector's examples do
    _simulator: Simulator
    _pool: InstancePool

    def sample_distractor(self) -> Model:
        """Sample an object of another category, if there is one, to pass to `drop` or `place`.

        In an exported data set it is of the same split as the target.
        """
        rng = self._simulator.random
        categories = [name for name in self._pool if name != self.key.category]
        category = categories[rng.integers(len(categories))] if categories else self.key.category
        instances = self._pool[category]
        return self._simulator.model(category, instances[int(rng.integers(len(instances)))])


def find_target(sim: Simulator, target: Model, scene_name: str) -> SceneObject:
    """Return the first object of `sim` that has the model `target`.

    Raises:
        OrecError: If there is none.
    """
    for scene_object in sim.objects:
        if (scene_object.category, scene_object.instance) == (target.category, target.name):
            return scene_object
    raise OrecError(
        f"{scene_name}.arrange_objects added {list(sim.objects)}; expected {target.name} among "
        "them. Pass request.target to sim.drop or sim.place"
    )
