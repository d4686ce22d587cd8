PYTHON ?= python3
BIN := .venv/bin
# For `make bench`: the folder that holds abt-buy/, and what to measure. Add "million" for more.
DATA ?= ../shared/data
PARTS ?= peer large

.PHONY: demo test lint bench kill-test try-wheel

demo: .venv/installed
	$(BIN)/sap-assets sync
	@echo
	$(BIN)/sap-assets rap drill
	@echo
	$(BIN)/sap-assets rap propose
	@echo
	$(BIN)/sap-assets search "lightweight notebook for travelling" --limit 3
	@echo
	@echo "Open the Dagster UI with: $(BIN)/sap-assets ui"

# Tests start many interpreters, and wait for servers often enough to share two cores among three.
test: lint
	$(BIN)/python -m compileall -q sap_assets
	$(BIN)/pytest --numprocesses 3 --dist loadfile --no-loadscope-reorder

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/installed-dev
	$(BIN)/python -m benchmarks $(DATA) $(PARTS)

try-wheel: .venv/installed-dev
	$(BIN)/python .ci/try_wheel.py

kill-test: .venv/installed-dev
	$(BIN)/python -m benchmarks.kill_test

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit("Python 3.11 or newer is needed: make PYTHON=python3.12" if sys.version_info < (3, 11) else 0)'
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/pip install --quiet --constraint constraints.txt --editable .
	touch $@

.venv/installed-dev: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[dev,scale]"
	touch $@ .venv/installed
