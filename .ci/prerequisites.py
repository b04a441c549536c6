"""Report missing prerequisites of the installation, using only the standard library."""

import importlib.util
import shutil
import sys
import sysconfig
from pathlib import Path

missing = []
required_version = Path(__file__).parents[1].joinpath(".python-version").read_text().strip()
if sysconfig.get_python_version() != required_version:
    missing.append(f"Python {required_version} (name it with: make PYTHON=PATH)")
if importlib.util.find_spec("ensurepip") is None:
    missing.append("Python's venv module (Debian, Ubuntu: apt install python3-venv)")
if not shutil.which("c++"):
    missing.append("a C++ compiler, to build PyBullet (apt install build-essential)")
if not Path(sysconfig.get_path("include"), "Python.h").exists():
    missing.append("Python's headers, to build PyBullet (apt install python3-dev)")

if missing:
    sys.exit("This machine lacks:\n" + "\n".join(f"  - {item}" for item in missing))
