# Each target sets up what it needs in a local virtual environment. MPI=openmpi uses that wheel, in one of its own.
PYTHON ?= python3
MPI ?= mpich
VENV := $(if $(filter mpich,$(MPI)),.venv,.venv-$(MPI))
BIN := $(VENV)/bin
KERNELS := $(wildcard mapred/kernels/*.pyx mapred/kernels/*.h)

.PHONY: run test lint bench

run: $(VENV)/with-$(MPI)
	$(BIN)/python -m mapred run -n 2 $(or $(ARGS),apps.wordcount -o counts.tsv)

test: $(VENV)/with-test
	$(BIN)/python -m pytest $(ARGS)

lint: $(VENV)/with-test
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy --strict

bench: $(VENV)/with-bench
	$(BIN)/python -m benchmarks.peers $(ARGS)

$(VENV)/with-%: pyproject.toml $(KERNELS) | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[$(MPI),$*]'
	touch $@

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)
