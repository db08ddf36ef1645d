PYTHON ?= python3
BIN := .venv/bin

.PHONY: setup demo test lint docs bench gpu

setup: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

demo: setup
	$(BIN)/orsa-gym demo

test: setup
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses auto --maxprocesses 4

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache --no-logo

docs: setup
	$(BIN)/mkdocs build --strict

# Miniworld, the peer, needs Debian's xvfb, libgl1-mesa-dri and libglu1-mesa.
bench: setup
	$(BIN)/python -m benchmarks.speed
	$(BIN)/python -m benchmarks.footprint
	$(BIN)/python -m benchmarks.scaling

gpu: setup
	$(BIN)/pytest tests/test_cuda.py
	$(BIN)/python -m benchmarks.gpu
