PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready

.PHONY: demo test schemas

$(READY): pyproject.toml requirements-dev.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet -r requirements-dev.txt -e ".[all,dev]"
	touch $@

demo: $(READY)
	$(BIN)/python scripts/make_example_data.py examples/data
	$(BIN)/packer build examples/coco.yaml
	$(BIN)/packer inspect examples/coco.pack
	$(BIN)/python examples/coco.py

test: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache
	$(BIN)/pytest -q -n 2

schemas: $(READY)
	$(BIN)/python scripts/make_schemas.py
