name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  linux:
    runs-on: ubuntu-latest
    strategy:
      fail-fast: false
      matrix:
        python: ["3.10", "3.11", "3.13"]
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      - run: bash .ci/run

  oldest-torch:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.10"
      - run: python -m pip install torch==2.6.0 --index-url https://download.pytorch.org/whl/cpu
      # The constraints name this torch, so the step fails if pyproject.toml or a library asks for a newer one.
      - run: |
          sed 's/^torch==.*/torch==2.6.0/' constraints.txt > "$RUNNER_TEMP/constraints.txt"
          python -m pip install --constraint "$RUNNER_TEMP/constraints.txt" --editable ".[dev]"
      - run: python -m pytest -q -n 2 --dist loadfile

  other-systems:
    runs-on: ${{ matrix.os }}
    strategy:
      fail-fast: false
      matrix:
        os: [windows-latest, macos-latest]
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: python -m pip install --constraint constraints.txt --editable ".[dev]"
      - run: python -m pytest -q -n 2 --dist loadfile
