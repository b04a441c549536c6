"""Run benchmarks, print their tables, and update docs/benchmarks.md.

Usage: python -m benchmarks [MODULE[.TABLE] ...]
"""

import importlib
import os
import re
import subprocess
import sys
import traceback
from pathlib import Path

# Set before NumPy is imported: benchmarks compare single-core times unless they state otherwise.
os.environ |= dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")

MODULE_PATHS = {
    "reading": "accuracy.reading",
    "real_views": "accuracy.real_views",
    "clutter": "segmentation.clutter",
    "novelty": "accuracy.novelty",
    "descriptors": "speed.descriptors",
    "distances": "speed.distances",
    "views": "speed.views",
    "studies": "speed.studies",
    "releases": "speed.releases",
    "incremental": "speed.incremental",
    "rendering": "speed.rendering",
    "mujoco": "speed.mujoco_frames",
    "networks": "speed.networks",
    "agents": "accuracy.agents",
    "published": "accuracy.published",
    "experiments": "accuracy.experiments",
    "asking": "accuracy.asking",
    "team": "accuracy.team",
    "significance": "accuracy.significance",
    "navigation": "accuracy.navigation",
    "manipulation": "accuracy.manipulation",
    "scale": "distributed.scale",
    "fleets": "distributed.fleets",
    "hosts": "distributed.hosts",
    "large_machine": "distributed.large_machine",
    "commands": "speed.commands",
    "pictures": "docs_images",
}
DOCS_FILE = Path(__file__).parents[1] / "docs" / "benchmarks.md"


def update_table(name, measure_table):
    """Measure and print a table, and replace the table after its marker in the docs, if any."""
    header, *rows = measure_table()
    lines = [header, ["---"] * len(header), *rows]
    table = "".join(f"| {' | '.join(map(str, line))} |\n" for line in lines)
    marker = f"<!-- {name} -->\n"
    print(marker + table, flush=True)
    docs_text = DOCS_FILE.read_text("utf-8")
    old_table = re.search(re.escape(marker) + r"(\|.*\n)*", docs_text)
    if old_table:
        DOCS_FILE.write_text(docs_text.replace(old_table[0], marker + table), "utf-8")


def run_benchmark(selector):
    """Update the tables that `selector`, MODULE or MODULE.TABLE, names. Return the exit status."""
    module_name, _, selected_table = selector.partition(".")
    if module_name not in MODULE_PATHS:
        sys.exit(f"Unknown benchmark {module_name!r}. Expected one of: {', '.join(MODULE_PATHS)}.")
    module = importlib.import_module(f"benchmarks.{MODULE_PATHS[module_name]}")
    exit_status = 0
    for table_name, measure_table in module.TABLES.items():
        if selected_table in ("", table_name):
            try:
                update_table(f"{module_name}.{table_name}", measure_table)
            except Exception:  # one failure must not prevent the remaining tables
                traceback.print_exc()
                exit_status = 1
    return exit_status


selectors = sys.argv[1:] or list(MODULE_PATHS)
if len(selectors) == 1:
    sys.exit(run_benchmark(selectors[0]))
# Each benchmark has a separate process, so that it is not affected by another's imports and caches.
failures = [
    name for name in selectors if subprocess.call([sys.executable, "-m", "benchmarks", name])
]
if failures:
    sys.exit(f"Some tables of these benchmarks failed and were not updated: {' '.join(failures)}")
