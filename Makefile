PYTHON ?= python3
BIN := .venv/bin
# Most tests use one core, so two run side by side.
PYTEST = OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile

.PHONY: audit test test-quick lint check-install

audit: .venv/installed
	$(BIN)/modbias audit $(ARGS)

test: .venv/installed
	$(PYTEST) $(ARGS)

# An empty, offline Hub cache makes a test fail here if it needs a download but lacks the marker.
test-quick: .venv/installed
	HF_HUB_OFFLINE=1 HF_HUB_CACHE=$(CURDIR)/.venv/no-models $(PYTEST) -m "not (slow or network or browser or cuda)" $(ARGS)

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

check-install:
	PYTHON=$(PYTHON) bash .ci/check-install

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	touch $@
