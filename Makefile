# Each target first builds the environment in .venv, if that is missing or out of date.
PYTHON := .venv/bin/python
READY := .venv/.ready

.PHONY: test lint lab notebooks bench check-install check-lowest env

test: lint
	$(PYTHON) -m pytest -n 2

lint: $(READY)
	$(PYTHON) -m ruff check .
	$(PYTHON) -m ruff format --check .
	$(PYTHON) -m mypy
	.venv/bin/lint-imports --no-cache

# It works on a copy, in clfuse-notebooks/.
# Extra options for JupyterLab go in ARGS, as in: make lab ARGS="--no-browser --port=8899"
lab: $(READY)
	$(PYTHON) -m clfuse.cli lab -- $(ARGS)

notebooks: $(READY)
	$(PYTHON) tools/refresh_notebooks.py $(ARGS)

bench: $(READY)
	$(PYTHON) -m benchmarks $(ARGS)

check-install: $(READY)
	$(PYTHON) tools/check_install.py $(ARGS)

check-lowest: $(READY)
	$(PYTHON) tools/check_lowest.py

env: $(READY)

$(READY): environment.yml pyproject.toml
	sh tools/make_env.sh
	touch $@
