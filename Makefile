PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin
INSTALL = $(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt --editable
PYTEST = $(BIN)/python -m pytest --numprocesses auto --maxprocesses 4 --dist worksteal

.PHONY: demo test test-slow lint docs clean

demo: $(VENV)/installed
	@$(BIN)/careb run village
	@echo "(First put careb on your path: source $(BIN)/activate)"

test: $(VENV)/installed-dev
	$(PYTEST) -m 'not (slow or browser or real_model)' $(ARGS)

# The second tier: shipped suites, the notebook, installs, clusters and browsers.
test-slow: $(VENV)/installed-dev
	$(PYTEST) -m '(slow or browser) and not real_model' $(ARGS)

lint: $(VENV)/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# A broken link, to a page or to a heading, is a warning, and any warning fails the build.
docs: $(VENV)/installed-dev
	$(BIN)/sphinx-build --quiet --fresh-env --fail-on-warning --conf-dir docs --doctree-dir .cache/doctrees . site
	@cp site/README.html site/index.html
	@echo "The manual is in site/index.html."

clean:
	rm -rf $(VENV) .cache dist site

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "careb needs Python 3.11 or newer. Try: make PYTHON=python3.12")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/installed: pyproject.toml constraints.txt | $(BIN)/python
	@echo "Installing careb into $(VENV), which takes a minute the first time."
	@$(INSTALL) .
	@touch $@

$(VENV)/installed-dev: pyproject.toml constraints.txt | $(BIN)/python
	@echo "Installing careb and its test tools into $(VENV), which takes a few minutes the first time."
	@$(INSTALL) '.[dev]'
	@touch $@ $(VENV)/installed
