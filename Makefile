PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m uv pip install --quiet --python $(BIN)/python

.PHONY: demo test test-slow test-install lint bench quality gpu minio

demo: $(VENV)/.all
	$(BIN)/gatsy demo demo

test: $(VENV)/.dev
	$(BIN)/pytest -q

# The whole fault suite, the deployment files in real Airflow, and the sentence model.
test-slow: $(VENV)/.dev $(VENV)/.genres .tools/airflow .tools/postgres
	$(BIN)/pytest -q -m slow

test-install: $(VENV)/.dev
	$(BIN)/pytest -q -m install

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(VENV)/.bench
	for each in commands graph inputs memory model paper_step pipeline scaling serving text; do $(BIN)/python -m benchmarks.$$each || exit; done

quality: $(VENV)/.bench
	for each in quality olga steering names; do $(BIN)/python -m benchmarks.$$each || exit; done

# For a machine with a GPU. It needs the extra `train` and pytest, but no Java.
gpu:
	$(PYTHON) -m pytest -q --noconftest tests/model tests/scoring tests/training/test_gpu.py
	$(PYTHON) -m benchmarks.model log edges
	$(PYTHON) -m benchmarks.paper_step bfloat16

minio:
	command -v minio || test -x .tools/minio/bin/minio || micromamba create -y -q -p $(abspath .tools/minio) -c conda-forge minio-server

$(BIN)/uv:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 14) and "gatsy needs Python 3.14 or later: run make PYTHON=python3.14")'
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --disable-pip-version-check uv

$(VENV)/.all $(VENV)/.dev $(VENV)/.bench $(VENV)/.genres: $(VENV)/.%: pyproject.toml constraints.txt | $(BIN)/uv
	@test -n "$$JAVA_HOME" || command -v java >/dev/null || { echo "Spark needs Java 25: install a JDK, or set JAVA_HOME."; exit 1; }
	$(INSTALL) --compile-bytecode -c constraints.txt -e '.[$*]'
	@touch $@

.tools/airflow: | $(BIN)/uv
	$(BIN)/python -m uv venv --quiet --python $(BIN)/python $@
	$(BIN)/python -m uv pip install --quiet --python $@/bin/python 'apache-airflow>=3,<4'

.tools/postgres:
	micromamba create -y -q -p $(abspath $@) -c conda-forge postgresql pgvector
