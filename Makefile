PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint format bench

demo: .venv/installed
	@$(BIN)/leafwork demo $(if $(DIR),"$(DIR)")

test: .venv/installed
	$(BIN)/pytest $(ARGS)

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: .venv/installed
	$(BIN)/ruff format .
	$(BIN)/ruff check --fix .

bench: .venv/peers
	$(BIN)/python -m bench $(ARGS)

.venv/installed: pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Leafwork needs Python 3.11 or later. Name one with PYTHON=.")'
	@echo "Setting up .venv ..." >&2
	@$(PYTHON) -m venv .venv
	@$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable '.[dev]'
	@touch $@

.venv/peers: .venv/installed bench/requirements.txt bench/node/package-lock.json
	$(BIN)/python -m pip install --quiet --requirement bench/requirements.txt
	npm ci --prefix bench/node --ignore-scripts
	@touch $@
