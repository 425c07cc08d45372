PYTHON_VERSION := $(strip $(shell cat .python-version))
SCRIPTS := $(if $(filter Windows_NT,$(OS)),Scripts,bin)
BIN := .venv/$(SCRIPTS)
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check
SHARED ?= ../shared
SUITE ?= tune

.PHONY: demo test test-tools lint docs benchmark bundled encoders

demo: .venv/has-core
	$(BIN)/python -m foretaste demo

test: .venv/has-test
	$(BIN)/python -m pytest --numprocesses auto --maxprocesses 4 --dist loadfile

lint: .venv/has-lint .venv/has-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/has-docs
	$(BIN)/mkdocs build --quiet

TOOL_ENVIRONMENTS := $(addprefix build/tools/,flaml autogluon tpot h2o auto-sklearn)

test-tools: .venv/has-test $(TOOL_ENVIRONMENTS:=/ready)
	$(BIN)/python -m pytest tests/substrat/worker/test_adapters.py --tools build/tools

build/tools/%/ready: src/foretaste/substrat/environments.py | .venv/has-test
	$(BIN)/python -m foretaste environment $* $(@D)
	@touch $@

benchmark: .venv/has-benchmarks
	$(BIN)/python -m benchmarks.peers $(SHARED) --suite $(SUITE)

METABASE := $(BIN)/python -m foretaste metabase
BUNDLED_METABASE := src/foretaste/warmstart/bundled.metabase
WEIGHTS_DIRECTORY := src/foretaste/embeddings
SMALL_DATASETS := $(SHARED)/datasets --match "openml-small/*"
# The uci collection is excluded: its license is non-commercial.
BUILD_METABASE := $(METABASE) build $(SMALL_DATASETS) --match "medium/*" --match "large/*" \
	--out $(BUNDLED_METABASE)
LEARNERS := lightgbm xgboost catboost linear forest kernel neighbours mlp

bundled: .venv/has-test
	$(BUILD_METABASE) $(LEARNERS:%=--learner %)
	$(METABASE) train transfer $(BUNDLED_METABASE) \
		--out $(WEIGHTS_DIRECTORY)/transfer.encoder --force
	$(BUILD_METABASE)

encoders: .venv/has-test
	$(METABASE) train liltab $(SMALL_DATASETS) --epochs 400 \
		--out $(WEIGHTS_DIRECTORY)/liltab.encoder --force
	$(METABASE) train dataset2vec $(SMALL_DATASETS) --epochs 100 \
		--out $(WEIGHTS_DIRECTORY)/dataset2vec.encoder --force

# Expands to the command $(1) if it is Python $(PYTHON_VERSION) and has the module $(2). The command
# is run, because a version manager's shim can be on PATH without its interpreter.
check_python = $(shell $(1) -c 'import $(2), sys; \
	sys.exit("%d.%d" % sys.version_info[:2] != "$(PYTHON_VERSION)")' >/dev/null 2>&1 && echo $(1))
FOUND_PYTHON = $(firstword $(foreach command,$(PYTHON) python$(PYTHON_VERSION) python3 python,\
	$(call check_python,$(command),ensurepip)))

# uv downloads Python from GitHub. Where that is blocked, a conda-forge mirror may still have it.
define create_venv_with_downloaded_python
python3 -m venv --clear build/uv
build/uv/$(SCRIPTS)/python -m pip install --quiet --disable-pip-version-check uv
build/uv/$(SCRIPTS)/uv venv --quiet --clear --seed --python $(PYTHON_VERSION) .venv \
	|| { micromamba create --quiet --yes --prefix "$(CURDIR)/build/python" --channel conda-forge \
		python=$(PYTHON_VERSION) && build/python/bin/python -m venv --clear .venv; } \
	|| { echo "Install Python $(PYTHON_VERSION), then run make PYTHON=/path/to/it." >&2; exit 1; }
endef

# A .venv that is broken, or of another version, is replaced.
ifeq ($(call check_python,$(BIN)/python,pip),)
.PHONY: .venv/pyvenv.cfg
endif

.venv/pyvenv.cfg:
	$(if $(FOUND_PYTHON),$(FOUND_PYTHON) -m venv --clear .venv,$(create_venv_with_downloaded_python))

.venv/has-core: pyproject.toml .venv/pyvenv.cfg
	$(PIP) --editable .
	@touch $@

.venv/has-%: .venv/has-core
	$(PIP) --editable ".[$*]"
	@touch $@
