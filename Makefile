PYTHON ?= python3
BIN := .venv/bin
PYTEST := $(BIN)/pytest --numprocesses 2 --dist loadfile
FOLDERS := agents api cli evaluators flows lineage sandbox tasks
LINKS := build/src

.PHONY: install demo test test-quick lint bench

# Editors, mypy and import-linter cannot follow the mapping of root folders, so they read a tree of links.
install: .venv/installed
	@mkdir -p $(LINKS)/trialforge && find -L $(LINKS)/trialforge -maxdepth 1 -type l -delete
	@for path in $(filter-out %/__pycache__,$(wildcard core/*)) $(FOLDERS); do \
	  test -e $(LINKS)/trialforge/$${path#core/} || ln -s ../../../$$path $(LINKS)/trialforge; done
	@echo '$(abspath $(LINKS))' > "$$(echo .venv/lib/python*/site-packages)/trialforge-links.pth"

.venv/installed: pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "trialforge needs Python 3.11 or later: make PYTHON=python3.11")'
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	test -x $(BIN)/uv || $(BIN)/python -m pip install --quiet uv
	@# A sandbox cannot write bytecode, so without it every stage would compile its imports again.
	UV_SYSTEM_CERTS=1 $(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python --editable '.[dev]'
	@touch $@

demo: install
	$(BIN)/trialforge run golf --time 4m $(if $(MODEL),--model '$(MODEL)')

test: install
	$(PYTEST)

test-quick: install
	$(PYTEST) -m 'not service'

# PARTS='bubblewrap history' runs only those.
bench: install
	@$(BIN)/python -m benchmarks.throughput $(PARTS)

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	cd $(LINKS) && ../../$(BIN)/mypy --config-file ../../pyproject.toml --cache-dir ../../.mypy_cache --package trialforge
	cd $(LINKS) && ../../$(BIN)/lint-imports ../../pyproject.toml --no-cache
