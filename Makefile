PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint endurance benchmarks wheels

demo: $(BIN)/dicom-node
	$(BIN)/dicom-node demo

test: .venv/development
	$(BIN)/pytest -q -rs -n 2 --dist loadfile

lint: .venv/development
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

# The kills, mutations and soak of the tests, at full size.
endurance: .venv/development
	ENDURANCE=1 $(BIN)/pytest -q -s tests/system/test_hardship.py \
	  tests/dicom_node/network/test_listener.py

# Peers are installed apart from the product's own dependencies. ONLY="search receipt" picks topics.
benchmarks: .venv-benchmarks/ready
	.venv-benchmarks/bin/python -m benchmarks $(ONLY)

# All that an install without a network needs, for this machine's Python and processor.
wheels: $(BIN)/python
	$(BIN)/pip wheel --quiet --wheel-dir wheels ".[learned]"

$(BIN)/python:
	$(PYTHON) -m venv .venv

$(BIN)/dicom-node: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/development: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable ".[dev,learned,cluster]"
	touch $@

.venv-benchmarks/ready: pyproject.toml benchmarks/requirements.txt
	$(PYTHON) -m venv .venv-benchmarks
	.venv-benchmarks/bin/pip install --quiet --editable ".[learned,cluster]" setuptools wheel versioneer
	.venv-benchmarks/bin/pip install --quiet --no-build-isolation -r benchmarks/requirements.txt
	touch $@
