PYTHON ?= python3
BIN := .venv/bin

.PHONY: install demo test test-all lint

install: .venv/installed

.venv/installed: setup.py pyproject.toml requirements/runtime.txt requirements/optional.txt requirements/tests.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable ".[tests]"
	touch $@

demo: install
	$(BIN)/mmfloat demo

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# CVAT's reader, which tests open written labels with. It pins other releases of Pillow and OpenCV.
.venv/datumaro/installed: requirements/datumaro.txt
	$(PYTHON) -m venv .venv/datumaro
	.venv/datumaro/bin/python -m pip install --quiet --no-compile --requirement $<
	touch $@

test: CHOICE := -m "not slow"
test test-all: lint .venv/datumaro/installed
	MMFLOAT_TEST_DATUMARO=$(CURDIR)/.venv/datumaro/bin/python $(BIN)/python -m pytest --numprocesses 2 --dist worksteal $(CHOICE)
