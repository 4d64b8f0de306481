PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
READY := $(VENV)/.ready

.PHONY: check test lint catalogue setup

check: $(READY)
	$(BIN)/dtypegate check --profile refquant

test: $(READY)
	OMP_NUM_THREADS=1 $(BIN)/pytest -n auto --dist loadfile

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

catalogue: $(READY)
	$(BIN)/dtypegate list --format markdown > docs/checks.md

setup: $(READY)

# The install is editable, so only the build's own inputs make it stale.
$(READY): pyproject.toml impl/CMakeLists.txt $(wildcard impl/csrc/* impl/refquant/include/*)
	test -x $(BIN)/python || $(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet torch==2.13.0
	$(BIN)/python -m pip install --quiet --editable ".[all,dev]"
	touch $@
