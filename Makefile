PYTHON ?= python3
BIN := .venv/bin
# For `make bench`: the folder that holds abt-buy/, and what to measure. Options may follow the parts.
DATA ?= ../shared/data
PARTS ?= peer large million

INSTALL := $(BIN)/pip install --quiet --no-compile --constraint constraints.txt --editable
# pip would compile on one core. A file that does not compile is one that nothing imports.
COMPILE := $(BIN)/python -W ignore -m compileall -qq -j0 .venv/lib || true

# Tests wait for servers often enough to share two cores among three processes.
PYTEST := $(BIN)/pytest --numprocesses 3 --dist loadfile --no-loadscope-reorder

.PHONY: demo test test-python test-integration test-all lint docs bench kill-test try-wheel

demo: .venv/installed
	$(BIN)/sap-assets sync
	@echo
	$(BIN)/sap-assets rap drill
	@echo
	$(BIN)/sap-assets rap propose
	@echo
	$(BIN)/sap-assets search "lightweight notebook for travelling" --dataset products --limit 3
	@echo
	$(BIN)/sap-assets search "which discount did we offer?" --dataset quotations --limit 1 --as ANNA
	@echo
	$(BIN)/sap-assets search "which discount did we offer?" --dataset quotations --limit 1 --as MAX
	@echo
	$(BIN)/sap-assets access drill
	@echo
	@echo "Search and approve in your browser with: $(BIN)/sap-assets serve"
	@echo "Open the Dagster UI with: $(BIN)/sap-assets ui"

# All that needs only Python. Lint alone would leave a core idle, so it runs beside the tests.
test: .venv/installed-dev
	$(MAKE) --no-print-directory --jobs 2 lint test-python

# Tests start many interpreters, so the package is compiled first.
test-python: .venv/installed-dev
	$(BIN)/python -m compileall -q sap_assets
	$(PYTEST) -m "not integration"

# The rest: the browser, the daemon, CAP, PostgreSQL, Celery and the ranking sets.
test-integration: .venv/installed-dev
	$(PYTEST) -m integration

test-all: test test-integration

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Writes docs/reference/ from the code, and the site to build/site/.
docs: .venv/installed-dev
	$(BIN)/python -m manual
	$(BIN)/python -m mkdocs build

bench: .venv/installed-dev
	$(BIN)/python -m benchmarks $(DATA) $(PARTS)

try-wheel: .venv/installed-dev
	$(BIN)/python .ci/try_wheel.py

kill-test: .venv/installed-dev
	$(BIN)/python -m benchmarks.kill_test

# The pip that comes with Python 3.11 takes twice as long to install all this.
$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit("Python 3.11 or newer is needed: make PYTHON=python3.12" if sys.version_info < (3, 11) else 0)'
	$(PYTHON) -m venv --upgrade-deps .venv

.venv/installed: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) .
	@$(COMPILE)
	touch $@

.venv/installed-dev: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) ".[dev,scale]"
	@$(COMPILE)
	touch $@ .venv/installed
