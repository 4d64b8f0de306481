PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
READY := $(VENV)/.ready
PACKAGES := harness/dtypegate conformance/dtypegate_suites impl/refquant
# Without bytecode, each worker would compile the packages that a test installed.
PYTEST := PYTHONDONTWRITEBYTECODE= OMP_NUM_THREADS=1 $(BIN)/pytest -n auto --dist loadfile

# Some tests of every part, chosen from those that start few processes and compile nothing.
tests = $(patsubst %,$(1)/test_%.py,$(2))
QUICK := harness/tests/reports conformance/tests/oracle conformance/tests/overhead \
	$(call tests,harness/tests/core,config discovery engine files wording) \
	$(call tests,harness/tests/bench,loops settings statistics) \
	$(call tests,harness/tests/dashboard,publishing steps) \
	$(call tests,harness/tests/headers,bad_input forms) \
	$(call tests,harness/tests/init,proposal writing) \
	$(call tests,harness/tests/project,release) \
	$(call tests,conformance/tests/checkpoints,bad_input faults sound) \
	$(call tests,conformance/tests/enums,sampling) \
	$(call tests,conformance/tests/numerics,diagnoses variants) \
	$(call tests,conformance/tests/sync,functions_and_maps headers mirrors) \
	$(call tests,conformance/tests/versions,restricted) \
	$(call tests,impl/tests/core,checkpoint delayed dtype gemm known_answers) \
	$(call tests,impl/tests/core,quantizers recipes tensor tensor_views)

.PHONY: check test quick lint catalogue setup bytecode

check: bytecode
	$(BIN)/dtypegate check --profile refquant

test: bytecode
	$(PYTEST)

quick: bytecode
	$(PYTEST) $(QUICK)

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

catalogue: $(READY)
	$(BIN)/dtypegate list --format markdown > docs/checks.md

setup: $(READY)

# Workers write no bytecode in a working tree, so each would compile the sources again.
bytecode: $(READY)
	$(BIN)/python -m compileall -q --invalidation-mode checked-hash $(PACKAGES)

# The install is editable, so only the build's own inputs make it stale.
$(READY): pyproject.toml impl/CMakeLists.txt $(wildcard impl/csrc/* impl/refquant/include/*)
	test -x $(BIN)/python || $(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet torch==2.13.0
	$(BIN)/python -m pip install --quiet --editable ".[all,dev]"
	touch $@
