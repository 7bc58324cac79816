PYTHON ?= python3
BIN := .venv/bin
# Each worker starts a server of its own. A given server may have room for only one.
WORKERS := -n $(if $(LSHDB_TEST_DB),0,auto --maxprocesses 4 --dist worksteal)

.PHONY: demo test test-lowest soak lint bench bytecode

demo: .venv/installed-all
	$(BIN)/lshdb find examples/reports
	scripts/require.sh postgresql
	$(BIN)/lshdb sync demo examples/news.jsonl
	$(BIN)/lshdb pairs demo
	$(BIN)/lshdb clusters demo
	@echo "Next: . $(BIN)/activate && lshdb --help.  To stop the database: lshdb server stop"

test: .venv/installed-test bytecode
	scripts/require.sh postgresql pgbouncer chromium
	$(BIN)/pytest $(WORKERS) $(ARGS)

test-lowest: .venv-lowest/installed bytecode
	scripts/require.sh postgresql pgbouncer chromium
	.venv-lowest/bin/pytest $(WORKERS) -m 'not slow' $(ARGS)

soak: .venv/installed-test
	scripts/require.sh postgresql
	scripts/soak.sh $(or $(MINUTES),10) $(BIN)/pytest $(WORKERS)

lint: .venv/installed-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

bench: .venv/installed-bench
	scripts/require.sh postgresql redis
	$(BIN)/python -m benchmarks $(or $(ARGS),peers)

# The tests start hundreds of processes. Under PYTHONDONTWRITEBYTECODE, each would compile lshdb again.
bytecode:
	$(PYTHON) -m compileall -q lshdb

.venv/installed-%: pyproject.toml
	test -x $(BIN)/pip || (PYTHON=$(PYTHON) scripts/require.sh venv && $(PYTHON) -m venv .venv)
	$(BIN)/pip install --quiet --editable '.[$*]'
	touch $@

.venv-lowest/installed: .venv/installed-test
	$(PYTHON) -m venv --clear .venv-lowest
	$(PYTHON) scripts/lowest_versions.py > .venv-lowest/constraints.txt
	.venv-lowest/bin/pip install --quiet --constraint .venv-lowest/constraints.txt --editable '.[test]'
	touch $@
