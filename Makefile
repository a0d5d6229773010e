PYTHON ?= python3
BIN := .venv/bin
FOLDERS := core decaf deployments expectations flows tasks

.PHONY: help install demo test lint wheel

help:  ## List the targets
	@awk -F ':.*## ' '/^[a-z]+:.*## / {printf "%-10s %s\n", $$1, $$2}' Makefile

install: .venv/.installed  ## Build .venv, with the fairrelease command and the test tools

demo: install  ## Release a simulated lending table that has a planted bias
	$(BIN)/fairrelease demo

test: install  ## Run the tests; ARGS="-m 'not slow'" leaves out servers and whole releases
	$(BIN)/pytest $(ARGS)

# mypy and import-linter cannot follow package-dir, so they get the package laid out as installed.
lint: install  ## Check style, types and the import rules
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	rm -rf build/lint && mkdir -p build/lint/fairrelease
	cp -R app/. $(FOLDERS) build/lint/fairrelease
	cd build/lint && ../../$(BIN)/mypy --config-file ../../pyproject.toml --cache-dir ../../.mypy_cache -p fairrelease
	cd build/lint && ../../$(BIN)/lint-imports --config ../../pyproject.toml --no-cache

wheel: install  ## Build the sdist and the wheel in dist/
	rm -rf dist
	$(BIN)/python -m build

.venv/.installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --disable-pip-version-check -c constraints.txt -e '.[dev]'
	touch $@
