# `make demo` and `make test` set up .venv themselves, and again when pyproject.toml changes.
# The interpreter is the one that .python-version names, or else the first that is new enough.
VERSION := $(shell cat .python-version)
IS_SUPPORTED := -c 'import sys; sys.exit(sys.version_info < (3, 14))'
# A version manager's python3 obeys .python-version, and fails here if it lacks that version.
PYTHON ?= $(shell cd /; for name in python$(VERSION) python3 python3.15 python; do \
	$$name $(IS_SUPPORTED) 2>/dev/null && $$name -c 'import sys; print(sys.executable)' && break; \
	done)
BIN := .venv/bin

.PHONY: demo docs test lint lint-page test-bounds

demo: .venv/.core-installed
	$(BIN)/evenhand demo

docs: .venv/.dev-installed
	$(BIN)/mkdocs build --strict

test: .venv/.dev-installed
	$(BIN)/pytest -n 2

lint: .venv/.dev-installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

lint-page:
	npm install --no-package-lock --no-audit --no-fund --silent
	npm run --silent check

# Compiled kernels check no bounds. A cache of its own keeps these builds from the usual ones.
test-bounds: .venv/.dev-installed
	NUMBA_BOUNDSCHECK=1 NUMBA_OPT=0 NUMBA_CACHE_DIR=build/bounds-cache $(BIN)/pytest -q \
		tests/pipeline/test_seen_policies.py -k "under_exclusions and (gfar or cover or borda)"

$(BIN)/pip:
	@"$(PYTHON)" $(IS_SUPPORTED) 2>/dev/null || \
		{ echo "evenhand needs Python 3.14 or later. Name one, as in: make PYTHON=python3.15" >&2; exit 1; }
	"$(PYTHON)" -m venv .venv

.venv/.core-installed: pyproject.toml | $(BIN)/pip
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

.venv/.dev-installed: pyproject.toml | $(BIN)/pip
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	touch $@ .venv/.core-installed
