# Shortcuts that set up .venv by themselves. Without make, see the README.
PYTHON ?= python3
PY := .venv/bin/python
READY := .venv/.ready

.PHONY: train test lint bench

train: $(READY)
	$(PY) train.py $(ARGS)

test: $(READY)
	$(PY) -m pytest -q -n 2 --dist loadfile $(ARGS)

lint: $(READY)
	$(PY) -m ruff check .
	$(PY) -m ruff format --check .
	$(PY) -m mypy
	.venv/bin/lint-imports --no-cache

# make bench CORPUS=folder/of/multi30k
bench: $(READY)
	$(PY) benchmarks/speed.py "$(CORPUS)" $(ARGS)

$(READY): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(PY) -m pip install --quiet --constraint constraints.txt --editable ".[dev]"
	touch $@
