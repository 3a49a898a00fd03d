# The front door to CMake and Ninja. docs/development.md describes the targets.

BUILD ?= build
VENV ?= build/venv
PYTHON ?= $(firstword $(wildcard /usr/bin/python3) python3)
PREFIX ?= /usr/local
JOBS ?= $(shell nproc)
# Tests spend much of their time waiting for checkpoints.
TEST_JOBS ?= $(shell expr 2 '*' $(JOBS))
PYTEST = $(VENV)/bin/pytest --numprocesses $(TEST_JOBS) --dist worksteal
C_FILES = $(shell find include src tests bench examples -name '*.[ch]' | sort)
NEED = @PYTHON=$(PYTHON) scripts/need-packages

.PHONY: all examples configure venv install demo test test-sanitized test-threads test-long lint format bench clean
# Ninja is parallel by itself, and two package installs cannot run at once.
.NOTPARALLEL:

all: configure
	ninja -C $(BUILD) -j $(JOBS)

configure:
	$(NEED) build
	@test -f $(BUILD)/build.ninja || cmake -S . -B $(BUILD) -G Ninja \
	    -DPAWL_SANITIZE=$(SANITIZE) -DCMAKE_C_COMPILER_LAUNCHER=$(shell command -v ccache)

venv: $(VENV)/requirements.txt

$(VENV)/requirements.txt: requirements.txt
	$(NEED) python
	test -x $(VENV)/bin/pip || $(PYTHON) -m venv $(VENV)
	$(VENV)/bin/pip install --quiet --no-deps --use-pep517 --requirement $<
	cp $< $@

install: all
	cmake --install $(BUILD) --prefix $(PREFIX)

examples: all
	ninja -C $(BUILD) -j $(JOBS) examples

demo: all
	@$(BUILD)/pawl demo

test: all venv
	$(NEED) test
	@scripts/need-newest-postgres
	ninja -C $(BUILD) -j $(JOBS) test_programs
	ctest --test-dir $(BUILD) --parallel $(JOBS) --output-on-failure --no-tests=error
	PAWL_BINARY=$(BUILD)/pawl $(PYTEST) $(ARGS)

test-sanitized:
	UBSAN_OPTIONS=print_stacktrace=1 $(MAKE) test BUILD=build/sanitized SANITIZE=address,undefined

# ThreadSanitizer is slow, so it gets the tests in which threads meet, without the exhaustive ones.
THREAD_TESTS = $(patsubst %,tests/test_%.py,crash running undo producers persistence handlers examples \
    postgres_crash postgres_stuck)
THREAD_OMITS = each_operation hundred_kills backlog every_kind the_memory 2-then-4 buckets0 retention \
    each_stage servers_restart reads_on its_slot does_not_grow

test-threads: export TSAN_OPTIONS = halt_on_error=1 suppressions=$(CURDIR)/tests/threads.supp
test-threads: venv
	$(NEED) test
	$(MAKE) configure BUILD=build/threads SANITIZE=thread
	ninja -C build/threads -j $(JOBS) all test_programs
	build/threads/unit/test_embedding
	PAWL_BINARY=build/threads/pawl $(PYTEST) $(THREAD_TESTS) \
	    -k "$(foreach part,$(THREAD_OMITS),not $(part) and) test" $(ARGS)

test-long:
	PAWL_ROUNDS=$${PAWL_ROUNDS:-20} $(MAKE) test

lint: configure venv
	$(NEED) lint test
	@clang-format-14 --dry-run --Werror $(C_FILES)
	$(VENV)/bin/ruff format --check
	$(VENV)/bin/ruff check
	$(VENV)/bin/mypy
	$(VENV)/bin/python scripts/check_layers.py
	ninja -C $(BUILD) build.ninja
	@echo clang-tidy-14 on $(words $(filter %.c,$(C_FILES))) files
	@echo $(filter %.c,$(C_FILES)) | xargs -n 1 -P $(JOBS) clang-tidy-14 --quiet -p $(BUILD)

format: venv
	$(NEED) lint
	@clang-format-14 -i $(C_FILES)
	$(VENV)/bin/ruff check --select I --fix
	$(VENV)/bin/ruff format

bench: all venv
	$(NEED) bench
	ninja -C $(BUILD) orders counter
	$(VENV)/bin/python -m bench --build $(BUILD) $(ARGS)

clean:
	rm -rf build
