PYTHON ?= python3
BIN := .venv/bin

INPUTS := pyproject.toml constraints.txt setup.py $(wildcard secfedner/models/bilstm_crf/*.[ch])

.PHONY: demo test lint guards manual floors

demo: .venv/.installed
	$(BIN)/secfedner run --secure-agg

# Many tests start the command or wait for a server, so bytecode and four processes save time.
test: .venv/.installed-dev
	$(BIN)/python -m compileall -q secfedner
	$(BIN)/pytest -q -n 4

lint: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

guards: .venv/.installed-dev
	$(BIN)/python tests/remove_each_guard.py

manual: .venv/.installed-dev
	$(BIN)/mkdocs build --strict

floors: .venv/.installed-dev
	$(BIN)/python tests/floors.py | $(BIN)/uv pip compile --quiet --python $(BIN)/python - >/dev/null

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or later is needed. Try: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv

.venv/.installed: $(INPUTS) | $(BIN)/pip
	$(BIN)/pip install --quiet -c constraints.txt -e .
	@touch $@

.venv/.installed-dev: $(INPUTS) | $(BIN)/pip
	$(BIN)/pip install --quiet -c constraints.txt -e '.[dev]'
	@touch $@ .venv/.installed
