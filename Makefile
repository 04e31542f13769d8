PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin

.PHONY: train test lint install

train: $(VENV)/runs ## Train 16 CartPole agents; add settings with ARGS="reservoir.kappa=0.5"
	$(BIN)/rc-rl train experiment=cartpole num_seeds=16 $(ARGS)

test: install
	$(BIN)/pytest --numprocesses 2 --dist worksteal $(ARGS)

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/hadolint Dockerfile

install: $(VENV)/installed

# Training needs none of the extras, so it starts sooner, and on more kinds of machine.
$(VENV)/runs: pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --no-compile --constraint constraints.txt --editable .
	touch $@

$(VENV)/installed: $(VENV)/runs
	$(BIN)/pip install --quiet --no-compile --constraint constraints.txt --editable ".[dev]"
	touch $@
