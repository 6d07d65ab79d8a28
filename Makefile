PYTHON ?= python3
BIN := .venv/bin

.PHONY: example test lint lock

example: .venv/installed
	$(BIN)/harness run_eval --run_config templates/example/job.yml --output_dir out

test: .venv/installed
	$(BIN)/pytest -q -n 2

# mypy cannot follow the mapping of three folders into `harness`, so it reads a linked copy.
lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	rm -rf build/typing && mkdir -p build/typing/harness
	ln -s "$(CURDIR)"/harness/* "$(CURDIR)"/launchers "$(CURDIR)"/plugins "$(CURDIR)"/templates build/typing/harness
	cd build/typing && ../../$(BIN)/mypy --config-file ../../pyproject.toml --cache-dir ../../.mypy_cache

# The versions in the image. Those that still fit stay; delete the file first to renew them all.
lock: .venv/installed
	$(BIN)/uv pip compile --quiet pyproject.toml --python-version 3.11 --python-platform linux --no-header --no-annotate -o docker/requirements.txt

.venv/installed: pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or later is needed: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@
