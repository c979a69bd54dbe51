PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
NEWEST ?= python3.15
CLEAN := $(shell mktemp -du)

# Where UV is the path of uv, as in CI, uv installs: several times faster than pip.
ifdef UV
CREATE := $(UV) venv -q --seed --python $(PYTHON)
INSTALL := $(UV) pip install -q --python $(VENV)
else
CREATE := $(PYTHON) -m venv
INSTALL := $(BIN)/pip install -q
endif

.PHONY: bytecode run test warm-up test-fast test-newest test-torchtitan check-install clean-install lint bench fit docs screenshots

run: $(VENV)/.app bytecode
	$(BIN)/pipetui $(ARGS)

# Four workers keep two cores busy, as many tests spend their time waiting for a process or a frame.
test: $(VENV)/.dev bytecode
	$(BIN)/pytest -q -n 4 --dist loadgroup $(ARGS)

# In a new venv, every worker would otherwise compile torch and the tests for itself.
# A fault is left for make test to report.
warm-up: $(VENV)/.dev bytecode
	-$(BIN)/pytest -q --collect-only > /dev/null

test-fast: $(VENV)/.dev bytecode
	$(BIN)/pytest -q -n 2 --dist worksteal -m "not slow" $(ARGS)

# The quick tests need no torch, which would be most of the download.
test-newest:
	$(NEWEST) -m venv $(VENV)-newest
	sed -n '/^dependencies/,/^]/s/.*"\(.*\)",/\1/p' pyproject.toml | grep -v ^torch \
		| xargs $(VENV)-newest/bin/pip install -q -c constraints.txt \
		hypothesis mpmath pytest pytest-asyncio pytest-timeout pytest-xdist
	$(VENV)-newest/bin/pytest -q -n 2 --dist worksteal -m "not slow" $(ARGS)

test-torchtitan: $(VENV)/.dev $(VENV)/torchtitan $(VENV)/torchtitan-0.4
	TORCHTITAN=$(abspath $(VENV))/torchtitan $(BIN)/pytest -q tests/planner/test_torchtitan.py $(ARGS)

check-install: $(VENV)/.dev clean-install
	$(BIN)/python -m tests.terminal.check_install $(CLEAN)

# A target of its own, so that make -j can install both environments at once.
clean-install:
	mkdir $(CLEAN)
	$(PYTHON) -m tests.terminal.install $(CLEAN) $(ARGS)

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(VENV)/.dev bytecode
	$(BIN)/python -m tests.benchmarks $(ARGS)

fit: $(VENV)/.dev bytecode
	$(BIN)/python -m tests.benchmarks.fitting

docs: $(VENV)/.dev
	$(BIN)/python -m tests.manual.tables

screenshots: $(VENV)/.dev
	$(BIN)/python -m tests.screenshots $(ARGS)

# Where PYTHONDONTWRITEBYTECODE is set, every start would otherwise compile the package again.
bytecode: | $(BIN)/python
	@$(BIN)/python -m compileall -q pipetui

$(BIN)/python:
	$(CREATE) $(VENV)

$(VENV)/.app: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) -c constraints.txt -e '.[solver]'
	touch $@

$(VENV)/.dev: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) -c constraints.txt -e '.[solver,dev]'
	touch $@ $(VENV)/.app

# Apart, and with only what its debug model needs on a CPU.
$(VENV)/torchtitan: | $(BIN)/python
	$(BIN)/pip install -q --no-deps --target $@ torchtitan==0.3.0 spmd_types==0.2.3 \
		tyro==1.0.17 typeguard==4.7.0 docstring_parser==0.18.0 torchdata==0.11.0

$(VENV)/torchtitan-0.4: | $(BIN)/python
	$(BIN)/pip install -q --no-deps --target $@ torchtitan==0.4.0 spmd_types==0.3.1 torch_remat==0.2.2
