PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready

ECOSYSTEM ?= .venv-ecosystem
WINDOWS ?= .venv-windows
ARM ?= .venv-arm

.PHONY: demo test test-ecosystem test-install test-windows test-arm schemas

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

# torchvision's models need its own build of torch, of several gigabytes.
test-ecosystem:
	$(PYTHON) -m venv $(ECOSYSTEM)
	$(ECOSYSTEM)/bin/pip install --quiet -r requirements-ecosystem.txt -e ".[exr,ct,video]"
	$(ECOSYSTEM)/bin/pytest -q tests/ecosystem

test-install: $(READY)
	$(BIN)/python scripts/check_install.py
	$(BIN)/python scripts/check_install.py --lowest

# ARGS go to pytest: make test-windows ARGS="tests/test_examples.py -x"
test-windows:
	$(PYTHON) scripts/check_windows.py $(WINDOWS) $(ARGS)

test-arm:
	$(PYTHON) scripts/check_arm.py $(ARM) $(ARGS)

schemas: $(READY)
	$(BIN)/python scripts/make_schemas.py
