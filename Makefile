PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
OLDEST ?= .venv-oldest

.PHONY: demo oldest quick test

demo: $(VENV)/installed
	$(BIN)/onesided demo

quick: $(VENV)/installed-dev
	$(BIN)/pytest -n auto --maxprocesses 4 -m "not slow and not thorough"

test: $(VENV)/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/pytest -n auto --maxprocesses 4

# All but the slow tests, on the lower bounds in pyproject.toml. Old libraries use what their own dependencies have
# since deprecated, and numba's versions would overwrite each other's cache.
oldest: $(OLDEST)/installed
	NUMBA_CACHE_DIR=$(abspath $(OLDEST))/numba $(OLDEST)/bin/pytest -n auto --maxprocesses 4 -m "not slow" \
		-W ignore::DeprecationWarning

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

$(VENV)/installed-dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[dev]"
	touch $@

$(OLDEST)/installed: pyproject.toml
	$(PYTHON) -m venv --clear $(OLDEST)
	$(OLDEST)/bin/python -m pip install --quiet uv
	$(OLDEST)/bin/uv pip install --quiet --python $(OLDEST)/bin/python --resolution lowest-direct \
		--only-binary :all: --compile-bytecode --editable ".[test]"
	touch $@
