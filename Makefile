PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PYTEST := $(BIN)/pytest -q -n auto --maxprocesses 4
SOURCES := pyproject.toml CMakeLists.txt $(shell find cmake csrc -type f)
CPP := $(shell find csrc tests/native benchmarks docs -name "*.cc" -o -name "*.h" -o -name "*.c")
export ORT_DISABLE_TELEMETRY := 1
# Or each process that a test starts would compile all that it imports.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-slow lint docs windows-wheel benchmark benchmark-padding benchmark-architectures benchmark-int8 benchmark-privacy benchmark-tagger benchmark-crfsuite

demo: $(VENV)/ready
	$(BIN)/python models/lac.py "李明去年在上海交通大学学习计算机科学"

test: $(VENV)/ready
	$(PYTEST) -m "not slow"

test-slow: $(VENV)/ready-slow
	$(PYTEST) -m slow

lint: $(VENV)/ready-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	@$(BIN)/clang-format --dry-run --Werror $(CPP)
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(VENV)/ready
	$(BIN)/python docs/write_operators.py

# From Linux, into dist/. The toolchain file names the packages that it needs.
windows-wheel: | $(BIN)/python
	_PYTHON_HOST_PLATFORM=win-amd64 SKBUILD_BUILD_DIR=build/windows/cmake \
		SKBUILD_CMAKE_TOOLCHAIN_FILE=cmake/windows-x86_64.cmake \
		$(BIN)/python -m pip wheel -q --no-deps --wheel-dir dist .

# Paddle's requirements clash with ours, so it gets an environment of its own. Without it, it is reported as missing.
benchmark: $(VENV)/ready-benchmark
	-$(MAKE) $(VENV)-paddle/ready
	$(BIN)/python benchmarks/run.py --paddle-python $(VENV)-paddle/bin/python

benchmark-padding: $(VENV)/ready-runtimes
	$(BIN)/python benchmarks/padding.py

benchmark-architectures: $(VENV)/ready-ner
	$(BIN)/python benchmarks/architectures.py

benchmark-int8: $(VENV)/ready-runtimes
	$(BIN)/python benchmarks/int8.py

benchmark-privacy: $(VENV)/ready-ner
	$(BIN)/python benchmarks/privacy.py

benchmark-tagger: $(VENV)/ready-ner
	$(BIN)/python benchmarks/tagger.py

benchmark-crfsuite: $(VENV)/ready-peers
	$(BIN)/python benchmarks/addresses.py

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/ready: $(SOURCES) | $(BIN)/python
	$(BIN)/python -m pip install -q -e ".[test]"
	touch $@

$(VENV)/ready-%: $(VENV)/ready
	$(BIN)/python -m pip install -q -e ".[$*]"
	touch $@

$(VENV)-paddle/ready:
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python -m pip install -q paddlepaddle==2.6.2 "numpy<2" setuptools
	touch $@
