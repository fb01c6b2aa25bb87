PYTHON ?= python3
BIN := .venv/bin
# One more than the cores, since tests often wait for a server or another process.
WORKERS ?= $(shell $(PYTHON) -c 'import os; print(min(os.cpu_count() + 1, 8))')

.PHONY: demo test quick lint docs benchmark

demo: .venv/installed
	$(BIN)/dither demo

# Tests start hundreds of processes, which would each compile the source where bytecode is not written.
test: .venv/installed-dev
	$(BIN)/python -m compileall -q src
	OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -n $(WORKERS)

quick: .venv/installed-dev
	PYTEST_ADDOPTS='-m "not (slow or browser or mariadb or postgres or spark)"' $(MAKE) test

docs: .venv/installed-dev
	$(BIN)/sphinx-build --quiet --fail-on-warning --conf-dir docs . site

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The peers pin old libraries, so they get environments of their own.
benchmark: .venv/installed-dev $(patsubst %,benchmarks/work/%-peers/installed,collect database learn query spark synth tpch)
	$(BIN)/python benchmarks/run.py $(ONLY)

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/python -m pip install --quiet -c constraints.txt -e .
	touch $@

# pip compiles on one core. Like pip, this ignores the few files that are written for another Python.
.venv/installed-dev: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/python -m pip install --quiet --no-compile -c constraints.txt -e '.[dev]'
	$(BIN)/python -m compileall -qq -j0 .venv/lib || true
	touch $@ .venv/installed

benchmarks/work/%-peers/installed: benchmarks/peers/%-requirements.txt
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python -m pip install --quiet -r $<
	touch $@
