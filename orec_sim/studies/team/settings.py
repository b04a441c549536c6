"""The settings of a team: its sizes, its scene and its network."""

from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from orec_sim.contracts.abilities import HostsTeams, has
from orec_sim.contracts.views import MAX_TEAM_SIZE
from orec_sim.errors import OrecError
from orec_sim.protocol.network.links import Network
from orec_sim.registry.lookup import resolve_component
from orec_sim.settings.experiment import Experiment
from orec_sim.studies.open_ended.fleet.assembly import create_network

TEAM_SETTINGS = ("robots", "topology", "latency", "bandwidth", "loss", "deadline")
_DEFAULT_SIZES = [1, 2, 3]
_DEFAULT_LATENCY = 0.1  # simulated seconds


class TeamSettings(NamedTuple):
    """An experiment with the defaults of a team, and the team sizes that it names."""

    experiment: Experiment
    sizes: list[int]

    @classmethod
    def from_experiment(cls, experiment: Experiment) -> TeamSettings:
        """Apply the defaults.

        Raises:
            OrecError: `robots` is not one or several sizes up to `MAX_TEAM_SIZE`.
        """
        if experiment.robot_entries:
            raise OrecError(
                "`robots` lists a mixed fleet, but the robots of a team are all alike; expected "
                "one or several team sizes, such as [1, 2, 3]"
            )
        sizes = experiment.sweep.get("robots", [experiment.robots])
        sizes = sorted(sizes) if experiment.robots else _DEFAULT_SIZES
        if sizes[-1] > MAX_TEAM_SIZE:
            raise OrecError(f"`robots` is {sizes[-1]}, but a team has {MAX_TEAM_SIZE} at most")
        defaults: dict[str, Any] = {"robots": sizes}
        if "latency" not in experiment.model_fields_set:
            defaults["latency"] = _DEFAULT_LATENCY
        if not experiment.scene:
            defaults["scene"] = "clutter"
        return cls(experiment=experiment.but(**defaults), sizes=sizes)

    def create_lesson_experiment(self) -> Experiment:
        """Return the settings of the lessons: no fleet, and the largest team in the scene.

        Raises:
            OrecError: The scene cannot hold a team.
        """
        scene = resolve_component("scenes", self.experiment.scene)
        if not (has(scene.cls, HostsTeams) and scene.accepts_setting("team_size")):
            raise OrecError(
                f"the scene {scene.name} cannot hold a team; expected a subclass of SimulatedScene"
            )
        defaults = {name: Experiment.model_fields[name].default for name in TEAM_SETTINGS}
        scene = scene.with_options({"team_size": self.sizes[-1]})
        return self.experiment.but(scene=scene, **defaults)

    def create_network(self, size: int, ordering_number: int) -> Network:
        """Create the network of the first `size` robots. An edge list describes the largest team.

        Raises:
            OrecError: The topology is invalid.
        """
        node_count = self.sizes[-1] if isinstance(self.experiment.topology, Path) else size
        network = create_network(self.experiment.but(robots=node_count), ordering_number)
        return replace(network, adjacency=network.adjacency[:size, :size])
