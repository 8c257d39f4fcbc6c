# Each target first installs the checkout into .venv.
PYTHON ?= python3
BIN := $(CURDIR)/.venv/bin
C_FILES := $(wildcard csrc/*.[ch] csrc/*/*.[ch] tests/*/*.[ch] tests/*/*.cu tests/*/*.cpp examples/*.cu \
	benchmarks/*.cu)
BUILT_FROM := pyproject.toml CMakeLists.txt $(wildcard csrc/*.* csrc/*/* groups groups/* groups/*/*)

.PHONY: demo test lint fakes

demo: .venv/installed
	@PATH="$(BIN):$$PATH" sh examples/demo.sh

test: .venv/installed
	$(BIN)/python -m pytest

# For `eval "$(make -s fakes)"`, after which this shell's perfctr runs on a fake GPU.
fakes: .venv/installed
	@$(BIN)/python tests/fakes/build.py

lint: .venv/installed
	$(BIN)/pip install --quiet --editable '.[test,lint]'
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/clang-format --dry-run --Werror $(C_FILES)

.venv/installed: $(BUILT_FROM)
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable '.[test]' >&2
	@touch $@
