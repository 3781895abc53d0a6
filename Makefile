PYTHON ?= python3
BIN := .venv/bin
PROTOC := $(BIN)/python -m grpc_tools.protoc -I protos protos/feedline_wire/feedline.proto

PEERS := .venv-peers/bin

.PHONY: demo test test-frameworks chaos lint bench bench-latency bench-breadth bench-ops bench-resume \
	record-tensorflow protos

demo: .venv/installed
	$(BIN)/feedline demo

test: .venv/installed
	$(BIN)/pytest -q --numprocesses auto --maxprocesses 4 --dist worksteal

chaos: .venv/installed
	$(BIN)/python -m tests.chaos

test-frameworks: .venv-peers/installed
	$(PEERS)/pytest -q tests/frameworks

bench: .venv-peers/installed
	$(PEERS)/python -m benchmarks.throughput

bench-latency: .venv-peers/installed
	$(PEERS)/python -m benchmarks.latency
	$(PEERS)/python -m benchmarks.scaling
	$(PEERS)/python -m benchmarks.scheduler
	$(PEERS)/python -m benchmarks.defaults

bench-breadth: .venv-peers/installed
	$(PEERS)/python -m benchmarks.breadth
	$(PEERS)/python -m benchmarks.adapters

bench-ops: .venv-peers/installed
	$(PEERS)/python -m benchmarks.ops

bench-resume: .venv-peers/installed
	$(PEERS)/python -m benchmarks.resume
	$(PEERS)/python -m benchmarks.handles

record-tensorflow: .venv-peers/installed
	$(PEERS)/python -m tests.differential.record
	$(PEERS)/python -m tests.core.example.oracle

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

protos: .venv/installed
	$(PROTOC) --python_out=protos --pyi_out=protos

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable ".[dev]"
	touch $@

# The frameworks are large, so they have an environment of their own.
.venv-peers/installed: pyproject.toml
	$(PYTHON) -m venv .venv-peers
	$(PEERS)/pip install --quiet --editable ".[all,peers]"
	touch $@
