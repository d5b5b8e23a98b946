PYTHON ?= python3
BIN := .venv/bin

.PHONY: audit test test-quick lint check-install

audit: .venv/installed
	$(BIN)/modbias audit $(ARGS)

test: .venv/installed
	$(BIN)/pytest $(ARGS)

# An empty, offline Hub cache makes a test fail here if it needs a download but lacks the marker.
test-quick: .venv/installed
	HF_HUB_OFFLINE=1 HF_HUB_CACHE=$(CURDIR)/.venv/no-models $(BIN)/pytest -m "not (slow or network or browser or cuda)" $(ARGS)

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
