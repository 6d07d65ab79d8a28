PYTHON ?= python3
BIN := .venv/bin
UV := $(BIN)/uv
LOCK := .ci/lock.txt
LOWEST := .ci/lock-lowest.txt
LOWEST_TORCH := .ci/lock-lowest-torch.txt
AXE := axe-core@4.14.1

# $(call install,ENVIRONMENT,LOCK,PROJECT). A lock only chooses versions, so it serves on any system.
install = $(UV) pip install --quiet --python $(1) --constraints $(2) --build-constraints $(2) --editable $(3)
compile = $(UV) pip compile --quiet pyproject.toml --python-version 3.11 --python-platform linux --no-header --no-annotate $(if $(UPGRADE),--upgrade)
lower_bounds = grep -oE '[a-z0-9-]+>=[0-9.]+' pyproject.toml | sed 's/>=/==/'

# uv leaves modules to be compiled on first import. With this set, every process would do it again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: example dev test test-lowest lint docs lock torch torch-lowest axe

example: .venv/has-default
	$(BIN)/harness run_eval --run_config templates/example/job.yml --output_dir out

dev: .venv/has-dev

test: dev
	$(BIN)/pytest -q -n 2

test-lowest: .venv-lowest/has-dev
	.venv-lowest/bin/pytest -q -n 2

# mypy cannot follow the mapping of three folders into `harness`, so it reads a linked copy.
lint: dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	rm -rf build/typing && mkdir -p build/typing/harness
	ln -s "$(CURDIR)"/harness/* "$(CURDIR)"/launchers "$(CURDIR)"/plugins "$(CURDIR)"/templates build/typing/harness
	cd build/typing && ../../$(BIN)/mypy --config-file ../../pyproject.toml --cache-dir ../../.mypy_cache

# A broken link or anchor fails the build. Zensical does not check the navigation, so a test does.
docs: .venv/has-docs
	$(BIN)/pytest -q tests/docs/test_site.py
	$(BIN)/zensical build --strict --clean

# torch comes through pip, whose settings may name a CPU build. uv would fetch gigabytes of CUDA.
torch: dev
	$(BIN)/pip install --quiet --no-deps --no-compile --constraint $(LOCK) torch
	$(call install,.venv,$(LOCK),'.[beir]')

# This raises a few versions, so it removes the stamp, and test-lowest lowers them again.
torch-lowest: .venv-lowest/has-dev
	.venv-lowest/bin/pip install --quiet --no-deps --no-compile --constraint $(LOWEST_TORCH) torch
	$(call install,.venv-lowest,$(LOWEST_TORCH),'.[beir]')
	rm .venv-lowest/has-dev

# The browser tests check accessibility with axe-core. Its makers publish no Python package.
axe:
	npm install --prefix build/npm --no-save --ignore-scripts --no-audit --no-fund --loglevel=error $(AXE)

# Versions that still fit stay, unless UPGRADE=1.
# The lower bounds become pins, because `--resolution lowest-direct` passes over a bound in silence
# when the newest release of an indirect dependency wants more. The torch extra has a lock of its
# own, because it needs later Hugging Face libraries than the default install does.
# The docs extra is in neither of those locks, because it needs a later PyYAML.
lock: .venv/has-uv
	$(compile) -o docker/requirements.txt
	$(compile) --all-extras --constraints docker/requirements.txt -o $(LOCK)
	$(lower_bounds) | $(compile) --extra dev --constraints - -o $(LOWEST)
	$(lower_bounds) | grep -vE 'huggingface-hub|tokenizers' \
	  | $(compile) --extra dev --extra beir --constraints - -o $(LOWEST_TORCH)

.venv/has-uv:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or later is needed: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint $(LOCK) uv
	touch $@

.venv/has-default: pyproject.toml $(LOCK) .venv/has-uv
	$(call install,.venv,$(LOCK),.)
	touch $@

.venv/has-dev: pyproject.toml $(LOCK) .venv/has-uv
	$(call install,.venv,$(LOCK),'.[dev]')
	touch $@

.venv/has-docs: .venv/has-dev
	$(call install,.venv,$(LOCK),'.[docs]')
	touch $@

# The oldest releases have no wheels for later Pythons.
.venv-lowest/has-dev: pyproject.toml $(LOWEST) .venv/has-uv
	python3.11 -m venv .venv-lowest
	$(call install,.venv-lowest,$(LOWEST),'.[dev]')
	touch $@
