# Ray and Open3D have no builds for a later Python.
PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin
# uv unpacks wheels several times faster than pip. It does not read pip's settings, such as a mirror.
INDEX_URL = $(or $(PIP_INDEX_URL),$(shell $(BIN)/pip config get global.index-url 2>/dev/null))
UV = $(if $(INDEX_URL),UV_DEFAULT_INDEX='$(INDEX_URL)') VIRTUAL_ENV=.venv $(BIN)/uv --system-certs
INSTALL = $(UV) pip install --quiet --constraint constraints.txt
# The demo uses none of these, so they are installed after it.
DEFERRED := av open3d openvino tensorboard timm torch torchvision
HAS_GPU := $(shell command -v nvidia-smi)
# Without a GPU, these builds spare some 4 GB of CUDA libraries. triton only compiles for a GPU.
TORCH_CPU_BUILDS ?= https://download.pytorch.org/whl/cpu
UNUSED := $(if $(HAS_GPU),,triton)
MAKEFLAGS += --no-print-directory

.PHONY: install dev pybullet packages demo lint test test-unit bench docs constraints

install: .venv/installed
dev: .venv/installed-dev

.venv/installed-core: .python-version pyproject.toml constraints.txt
	@$(PYTHON) -c '' 2>/dev/null || { echo "$(PYTHON) is missing. Name it with: make PYTHON=PATH"; exit 1; }
	@$(PYTHON) .ci/prerequisites.py
	@echo "[1/4] Creating .venv"
	@test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	@$(BIN)/pip install --quiet --constraint constraints.txt uv
	@$(INSTALL) numpy setuptools
	@echo "[2/4] Building PyBullet, and downloading the main packages"
	@$(MAKE) --jobs 2 pybullet packages
	@echo "[3/4] Compiling the numerical kernels"
	@$(BIN)/python -m compileall -q orec_sim agents teachers scenes
	@$(BIN)/python .ci/compile_kernels.py
	@touch $@

pybullet:
	@wheel=$$($(BIN)/python .ci/build_pybullet.py) && $(INSTALL) "$$wheel"

packages:
	@printf '%s\n' pybullet $(DEFERRED) > .venv/deferred.txt
	@$(INSTALL) --excludes .venv/deferred.txt --editable .

.venv/installed: .venv/installed-core
	@echo "[4/4] Installing PyTorch, Open3D and the remaining packages"
	@$(BIN)/python .ci/open3d_libraries.py
	@test -n "$(HAS_GPU)" || $(BIN)/pip install --quiet --constraint constraints.txt --no-deps --retries 0 \
		--index-url $(TORCH_CPU_BUILDS) torch torchvision 2>/dev/null \
		|| echo "  PyTorch's CPU builds cannot be reached, so its larger CUDA builds are installed."
	@printf '%s\n' $(UNUSED) > .venv/unused.txt
	@$(INSTALL) --excludes .venv/unused.txt --requirements pyproject.toml
	@touch $@

.venv/installed-dev: .venv/installed
	@echo "Installing the tools for development"
	@$(INSTALL) --excludes .venv/unused.txt --requirements pyproject.toml --extra dev
	@touch $@

demo: .venv/installed-core
	$(BIN)/orec-sim run demo
	@$(MAKE) --silent install

lint: dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/python .ci/import_rules.py

# A third process fills two cores while a test waits for Ray. Further threads would only spin.
# In the order of collection, the long files start first and the short unit tests fill the end.
PYTEST := OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(BIN)/pytest --numprocesses 3 --dist loadfile --no-loadscope-reorder
test: lint
	$(PYTEST)

test-unit: dev
	$(PYTEST) tests/unit

# It needs the outside data too: see docs/benchmarks.md.
BENCH_PACKAGES := libpcl-dev g++ iproute2 chromium
bench: dev
	@dpkg -s $(BENCH_PACKAGES) >/dev/null || { echo "Install these first: $(BENCH_PACKAGES)"; exit 1; }
	$(INSTALL) --excludes .venv/unused.txt --requirements pyproject.toml --extra bench
	$(BIN)/python -m benchmarks

docs: dev
	$(BIN)/sphinx-build --quiet --fail-on-warning docs build/docs
	@echo "Open build/docs/index.html"

constraints:
	$(UV) pip compile --quiet --upgrade --all-extras --no-annotate --custom-compile-command "make constraints" \
		--output-file constraints.txt pyproject.toml
