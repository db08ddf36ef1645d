PYTHON ?= python3
BIN := .venv/bin

.PHONY: setup demo test lint bench

setup: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

demo: setup
	$(BIN)/orsa-gym demo

test: setup
	$(BIN)/pytest

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# The peer has an environment of its own. It needs Debian's xvfb, libgl1-mesa-dri and libglu1-mesa.
.venv-peer/installed:
	$(PYTHON) -m venv .venv-peer
	.venv-peer/bin/python -m pip install --quiet miniworld==2.1.0
	touch $@

bench: setup .venv-peer/installed
	$(BIN)/python -m benchmarks.speed --peer-python .venv-peer/bin/python
	$(BIN)/python -m benchmarks.footprint
