PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin

.PHONY: install test test-all test-gpu lint demo bench
install: .venv/installed

.venv/installed: pyproject.toml .python-version
	$(PYTHON) -m venv --clear .venv
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@

test: install
	$(BIN)/pytest -n 2 -m 'not slow'

test-all: install
	$(BIN)/pytest -n 2

test-gpu: install
	SASVKIT_TEST_GPU=1 $(BIN)/pytest -n 2 tests/gpu

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache
	$(BIN)/shellcheck --external-sources .ci/run recipes/*.sh tools/*.sh egs/*/*.sh

egs/demo/corpus: | install
	rm -rf $@.partial
	$(BIN)/python tools/demo_corpus.py $@.partial
	mv $@.partial $@

demo: install egs/demo/corpus
	bash egs/demo/run.sh --corpus egs/demo/corpus
	@echo "These voices are generated, so the figures prove only that the mechanics work."

bench: install
	$(BIN)/python -m tools.bench $(BENCH)
