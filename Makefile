# The version that every library has a build for, where it is installed.
PYTHON ?= $(or $(shell command -v python$(shell cat .python-version)),python3)
VENV := $(CURDIR)/.venv
# DVC runs each stage with whichever `python` is on PATH.
IN_VENV := PATH="$(VENV)/bin:$$PATH"

.PHONY: run test lint install ui tables perf

run: install .git
	$(IN_VENV) dvc repro
	@$(IN_VENV) python -m protoadapt.stages.evaluate show

# DATASETS="office31 imageclef" limits it to those; VISDA=1 adds VisDA, which is large.
tables: install .git
	$(IN_VENV) python -m protoadapt tables $(DATASETS) $(if $(VISDA),--visda)

# Two processes of one thread each. PYTEST_ADDOPTS='-m "not slow"' leaves out DVC, Ray and the real data.
test: install
	$(IN_VENV) OMP_NUM_THREADS=1 python -m pytest --numprocesses 2 --dist loadgroup

# About two hours on two cores, and the real data. Each line can also be run alone.
perf: install
	.venv/bin/python -m pip install --quiet --constraint constraints.txt --editable '.[peers]'
	for benchmark in extraction runtimes mncp cpr adapters baselines reading commands pipeline sizes review survive; do \
		$(IN_VENV) python -m perf.$$benchmark || exit; done

lint: install
	$(IN_VENV) ruff check .
	$(IN_VENV) ruff format --check .
	$(IN_VENV) mypy

ui: install
	$(IN_VENV) python -m protoadapt ui

install: .venv/.installed

# A .venv of too old a Python, or whose making was cut short, is made anew.
OLDEST := $(shell cat .python-version)
IS_NEW_ENOUGH := import sys; sys.exit(sys.version_info < tuple(map(int, "$(OLDEST)".split("."))))
.venv/.installed: pyproject.toml constraints.txt .python-version
	@.venv/bin/python -c 'import pip; $(IS_NEW_ENOUGH)' 2>/dev/null || { \
		$(PYTHON) -c '$(IS_NEW_ENOUGH)' || { echo 'Python $(OLDEST) or later is needed: make PYTHON=/path/to/it' >&2; exit 1; }; \
		$(PYTHON) -m venv --clear .venv; }
	.venv/bin/python -m pip install --constraint constraints.txt --editable '.[dev]'
	touch $@

# A zip download is not a repository, and DVC needs one.
.git:
	git init --quiet
