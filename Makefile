PYTHON ?= python3
BIN = .venv/bin
export PATH := $(CURDIR)/$(BIN):$(PATH)

.PHONY: lab test test-book replication assignments notebooks html bench mutations

lab: .venv/installed
	$(BIN)/tmgbook lab notebooks

# The test processes share the cores, so each gets one thread for its matrix products.
test: .venv/installed-test
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses=auto --maxprocesses=4 --dist=loadfile

# The book as readers use it: edited, with its solutions, as assignments and in a browser.
test-book: .venv/installed-test .venv/installed-docs
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses=auto --maxprocesses=4 --dist=loadfile tests/book

replication: .venv/installed-test
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses=auto --maxprocesses=4 --dist=loadfile notebooks/replication

assignments: .venv/installed
	PYTHONPATH=notebooks/assignments $(BIN)/python tools/assignments.py

notebooks: .venv/installed
	$(BIN)/python tools/refresh_notebooks.py
	$(BIN)/python tools/scorecard.py
	$(BIN)/python tools/readme_picture.py

# It runs each notebook that has changed, to draw its explorers. EXPLORERS="04*,lecture" runs only
# those, and leaves the others their stills.
EXPLORERS ?= *
html: .venv/installed-docs
	$(BIN)/sphinx-build --fail-on-warning --quiet --fresh-env --define explorers_in="$(EXPLORERS)" \
		--conf-dir docs --doctree-dir _build/doctrees . _build/html
	@echo "Open _build/html/index.html"

# DAVIS, SBI, TRACKS, LIMBS and DIGITS are directories of real data. A section that needs one is
# skipped without it.
bench: .venv/installed-peers
	DAVIS="$(DAVIS)" SBI="$(SBI)" TRACKS="$(TRACKS)" LIMBS="$(LIMBS)" DIGITS="$(DIGITS)" \
		$(BIN)/python benchmarks/bench.py $(SECTIONS)

mutations: .venv/installed
	$(BIN)/python tools/mutations.py

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --editable .
	touch $@

.venv/installed-%: .venv/installed
	$(BIN)/python -m pip install --editable ".[$*]"
	touch $@
