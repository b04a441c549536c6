"""Ray workers receive the module state of the driver, or the study is rejected."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

SOURCE_FILES = {
    "library/config.py": """
import functools, threading
GAIN = 1
TABLE = {}
LOCK = threading.Lock()
class Settings:
    offset = 1
    def scale(self): return 1
class Guarded:
    def __init__(self):
        self.lock = threading.Lock()
        self.value = 1
SETTINGS = Settings()
GUARDED = Guarded()
def replaced(): return 1
def wrapped(): return GAIN
def edited(): return 1
def with_default(value=1): return value
def calls_replaced(): return replaced()
""",
    "library/late.py": "VALUE = 1",
    "library/components.py": """
import functools, json, os
import numpy as np
import config
from orec_sim import Answer, View, ViewInfo
from orec_sim.agents.knn import NearestNeighbours
LOCAL = 1

@functools.cache
def get_local(): return LOCAL

def read_state():
    import late
    return [
        LOCAL, get_local(), Agent.level, config.GAIN, config.TABLE.get("key", 1),
        config.SETTINGS.offset, config.SETTINGS.scale(), config.calls_replaced(),
        config.wrapped() - 2, config.edited(), config.with_default(), late.VALUE,
        getattr(config, "DYNA" + "mic".upper(), 1), config.GUARDED.value + 1,
        getattr(NearestNeighbours, "added", 1),
    ]

class Scene:
    is_quick = True
    def contents(self): return {c: [ViewInfo(f"{c}{i}") for i in range(6)] for c in "ab"}
    def view(self, key): return View(np.eye(3, dtype=np.float32) * min(read_state()) / 100)

class Descriptor:
    kind = "magnitudes"
    is_quick = True
    def describe(self, cloud): return [round(100 * np.ptp(cloud.points)), min(read_state())]

class Agent:
    is_quick = True
    level = 1
    def teach(self, observation, category):
        with open(f"state-{os.getpid()}.json", "w") as file:
            json.dump(read_state() + observation.vector.tolist(), file)
    def ask(self, observation): return None
""",
    "script.py": """
import functools, sys
from pathlib import Path
sys.path.insert(0, "library")
source = Path("library/config.py").read_text()
Path("library/config.py").write_text(source.replace("edited(): return 1", "edited(): return 2"))
import components, config, late
Path("library/config.py").write_text(source + "# edited after the import")
import orec_sim
from orec_sim.reporting import report
from orec_sim.runtime.local_executor import AdaptiveExecutor

components.LOCAL = 2
components.Agent.level = 2
components.NearestNeighbours.added = 2
config.GAIN = 2
config.TABLE["key"] = 2
config.DYNAMIC = 2
config.Settings.offset = 2
late.VALUE = 2
config.Settings.scale = lambda self: 2
config.replaced = lambda: 2
config.with_default.__defaults__ = (2,)
original = config.wrapped
config.wrapped = functools.wraps(original)(lambda: 2 * original())
config.GUARDED.value = int(sys.argv[1])

report.write_report = lambda *_, **__: None
AdaptiveExecutor._is_ray_faster = lambda *_, **__: True
settings = {"scene": components.Scene, "features": components.Descriptor, "agent": components.Agent}
if sys.argv[1] == "1":
    # Two runs stay in this process. Workers with other values would miss the cache.
    assert orec_sim.run(**settings, orderings=3, cache="cache").failures.empty
else:
    orec_sim.run(**settings, orderings=1, workers=1)
""",
}


@pytest.fixture
def run_script():
    """Return a function that runs script.py with the value to assign to `GUARDED.value`."""
    Path("library").mkdir()
    for name, source in SOURCE_FILES.items():
        Path(name).write_text(source)
    return lambda argument: subprocess.run(
        [sys.executable, "-B", "script.py", argument], capture_output=True, text=True, check=False
    )


def test_ray_workers_receive_driver_globals_and_patches(run_script):
    result = run_script("1")
    assert result.returncode == 0, result.stderr
    states = [json.loads(file.read_text()) for file in Path().glob("state-*.json")]
    assert len(states) >= 2  # the driver and a job runner
    assert states == [[2] * 17] * len(states)


def test_unserialisable_modified_global_aborts_study(run_script):
    result = run_script("2")
    assert "config.GUARDED has another value in this program" in result.stderr
    assert not list(Path().glob("state-*.json"))
