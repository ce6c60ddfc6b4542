# Shortcuts that set up .venv by themselves. Without make, see the README.
PYTHON ?= python3
PY := .venv/bin/python
READY := .venv/.ready

.PHONY: train test lint docs bench gpu

train: $(READY)
	$(PY) train.py $(ARGS)

test: $(READY)
	$(PY) -m pytest -q -n 2 --dist loadfile $(ARGS)

lint: $(READY)
	$(PY) -m ruff check .
	$(PY) -m ruff format --check .
	$(PY) -m mypy
	.venv/bin/lint-imports --no-cache

# Writes docs/settings.md from conf/ and the commands' options.
docs: $(READY)
	$(PY) scripts/settings_page.py

# make bench CORPUS=folder/of/multi30k
bench: $(READY)
	$(PY) benchmarks/speed.py "$(CORPUS)" $(ARGS)

# It installs nothing, as a GPU's node may have no network: it takes .venv if there is one, and else PYTHON.
gpu:
	PYTHONPATH="$(CURDIR)/src$${PYTHONPATH:+:$$PYTHONPATH}" $(if $(wildcard $(PY)),$(PY),$(PYTHON)) benchmarks/gpu.py $(ARGS)

$(READY): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(PY) -m pip install --quiet $(PIP_OPTIONS) --constraint constraints.txt --editable ".[dev]"
	touch $@
