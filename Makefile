PYTHON ?= python3
BIN := .venv/bin
DEVICE ?= gpu

.PHONY: install sweep test test-fast test-gpu gpu-check lint

install: .venv/.installed

.venv/.installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

sweep: install
	$(BIN)/python sweeps/run.py --space gtrxl_vs_lstm

# Three processes keep two CPUs busy while a test waits for Ray or a slow simulator.
# Reordering would leave the files with a few long tests until last, and a CPU idle.
test: install
	$(BIN)/python -m pytest -n 3 --dist loadfile --no-loadscope-reorder

test-fast: install
	$(BIN)/python -m pytest -n 2 --fast

test-gpu: install
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[gpu]'
	$(BIN)/python -m pytest -m gpu

# A Python that has JAX and Keras is used as it is. Otherwise this builds .venv.
gpu-check:
	@python=$(PYTHON); \
	if ! $$python -c 'from importlib.util import find_spec as has; exit(not (has("jax") and has("keras")))'; then \
		python=$(BIN)/python; $(MAKE) install || exit; \
		if [ $(DEVICE) != cpu ] && command -v nvidia-smi >/dev/null; then \
			$$python -m pip install --quiet --constraint constraints.txt --editable '.[jax-gpu]' || exit; \
		fi; \
	fi; \
	$$python -m sweeps.speed.gpu_check --device $(DEVICE)

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
