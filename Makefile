PYTHON ?= python3
BIN := .venv/bin
INSTALL_PEER := $(PYTHON) bootstrap.py environment .peers/speciesnet --quiet
PYTEST := OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile
SYSTEMS := x86_64-pc-windows-msvc aarch64-apple-darwin x86_64-apple-darwin aarch64-manylinux_2_35 x86_64-manylinux_2_28

# Without cached bytecode, each process that a test starts would compile its libraries again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo lint lint-javascript test test-unit check-install benchmark

demo:
	@$(PYTHON) bootstrap.py demo $(if $(PHOTOS),"$(PHOTOS)")

lint: .venv/dev.ok lint-javascript
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

ifeq ($(CI)$(shell command -v npm),)
lint-javascript:
	@echo "Skipped Biome and tsc: Node.js is not installed."
else
lint-javascript: .venv/dev.ok node_modules/installed.ok
	PYTHON=$(BIN)/python npm run --silent check
endif

test: lint .peers/ok
	$(PYTEST) --durations 20

test-unit: .venv/dev.ok
	$(PYTEST) -m "not integration"

# Needs the network: checks that each system has wheels, and that the last commit works with the newest libraries.
check-install: .venv/dev.ok
	for system in $(SYSTEMS); do \
		MACOSX_DEPLOYMENT_TARGET=15.0 $(BIN)/uv pip compile --quiet pyproject.toml --only-binary :all: \
			--python-platform $$system > /dev/null || exit; \
	done
	OMP_NUM_THREADS=1 $(BIN)/pytest tests/product/test_installed.py --download

benchmark: .venv/dev.ok .peers/ok
	$(BIN)/python -m benchmarks.speciesnet_speed bursts
	$(BIN)/python -m benchmarks.speciesnet_speed bursts peers
	$(BIN)/python -m benchmarks.speciesnet_speed mixed
	$(BIN)/python -m benchmarks.starter_accuracy
	$(BIN)/python -m benchmarks.scale
	$(BIN)/python -m benchmarks.project_scale
	$(BIN)/python -m benchmarks.imports
	$(BIN)/python -m benchmarks.training
	$(BIN)/python -m benchmarks.peer_detector
	$(BIN)/python -m benchmarks.gallery
	$(BIN)/python -m benchmarks.video
	$(BIN)/python -m benchmarks.pose
	$(BIN)/python -m benchmarks.aerial
	$(BIN)/python -m benchmarks.fast_accuracy
	$(BIN)/python -m benchmarks.cluster
	$(INSTALL_PEER) --no-deps --target .peers/detectors \
		ultralytics==8.4.190 yolov9pip==0.0.4 PytorchWildlife==1.3.0
	$(BIN)/python -m benchmarks.imported_parity
	$(BIN)/python -m benchmarks.field
	$(BIN)/python -m benchmarks.field_faults
	$(BIN)/python -m benchmarks.field_device
	$(BIN)/python -m benchmarks.lameness
	$(BIN)/python -m benchmarks.features

.venv/dev.ok: pyproject.toml constraints.txt .python-version
	$(PYTHON) bootstrap.py install dev
	touch $@

node_modules/installed.ok: package.json
	npm install --no-audit --no-fund
	touch $@

# The tools that the tests compare with. They need GPL code and conflict with each other, so each is installed apart.
# They follow .venv so that a parallel make installs uv only once.
.peers/ok: tests/peers/requirements.txt tests/peers/pose-requirements.txt .python-version | .venv/dev.ok
	$(INSTALL_PEER) --requirement $< --excludes src/spoorkit/models/convert/excludes.txt
	$(INSTALL_PEER) --no-deps --target .peers/speciesnet-5.0.5 speciesnet==5.0.5
	$(INSTALL_PEER) --no-deps --target .peers/megadetector megadetector==10.0.28
	$(PYTHON) bootstrap.py environment .peers/pose --quiet --requirement tests/peers/pose-requirements.txt
	touch $@
