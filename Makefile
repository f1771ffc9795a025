PYTHON ?= python3
BIN := .venv/bin

.PHONY: install sweep test test-gpu lint

install: .venv/.installed

.venv/.installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

sweep: install
	$(BIN)/python sweeps/run.py --space gtrxl_vs_lstm

test: install
	$(BIN)/python -m pytest -n 2 --dist loadfile

test-gpu: install
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[gpu]'
	$(BIN)/python -m pytest -m gpu

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
