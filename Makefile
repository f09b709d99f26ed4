PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin

.PHONY: demo test lint test-story test-browser test-cluster test-faults test-kills

demo: .venv/installed
	rm -rf .demo
	$(BIN)/meterwatch demo --keep .demo

test: lint
	$(BIN)/pytest --numprocesses 2 --dist loadgroup

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

test-story: .venv/installed
	$(BIN)/pytest -m story

# Needs Debian's chromium and chromium-driver.
test-browser: .venv/installed
	$(BIN)/pytest -m browser

# Starts PostgreSQL, an S3 server and two Dask workers on loopback, and stops them afterwards.
test-cluster: .venv/installed
	$(BIN)/pytest -m cluster

test-faults: .venv/installed
	$(BIN)/pytest -m faults

test-kills: .venv/installed
	$(BIN)/pytest -m kills

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev,cluster]'
	touch $@
