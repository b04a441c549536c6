"""Compiles the Numba kernels of the default study on all cores, so that its first run need not.

Numba keeps them beside the source. The study here also builds matplotlib's font cache.
"""

import tempfile
from pathlib import Path

import orec_sim
from orec_sim.agents.fusion import Fusion
from orec_sim.features.probes import create_probe_cloud
from orec_sim.registry.lookup import resolve_features
from orec_sim.studies.planning.report_images import get_thumbnail_feature
from orec_sim.utils.forking import map_in_forks


def run_small_study(**settings):
    """Run a few questions of the default study, with a cache and results that are discarded."""
    with tempfile.TemporaryDirectory() as directory:
        paths = {"cache": Path(directory, "cache"), "out": Path(directory, "results")}
        orec_sim.run(views=8, orderings=1, workers=0, quiet=True, **paths, **settings)


def compile_component(feature):
    """Compile the kernels of the descriptor `feature`, or for None those of the scene and agent."""
    if feature:
        feature.build().describe(create_probe_cloud())
    else:
        run_small_study(features="size")


if __name__ == "__main__":
    features = [*resolve_features(Fusion.features), get_thumbnail_feature()]
    map_in_forks(compile_component, [None, *features])
    run_small_study()  # for any argument types that only the whole study has
