PYTHON ?= python3
VENV ?= .venv
PORT ?= 8000

.PHONY: demo test lint

demo: $(VENV)/installed
	$(VENV)/bin/inspectline demo --port $(PORT)

test: $(VENV)/installed
	$(VENV)/bin/pytest

lint: $(VENV)/installed
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy
	$(VENV)/bin/lint-imports

$(VENV)/installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(VENV)/bin/pip install -e ".[train,opcua,postgresql,dev]"
	touch $@
