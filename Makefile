# The front door to CMake and Ninja. docs/development.md describes the targets.

BUILD ?= build
VENV ?= build/venv
PYTHON ?= $(firstword $(wildcard /usr/bin/python3) python3)
PREFIX ?= /usr/local
DIST ?= build/dist
JOBS ?= $(shell nproc)
FAULTS ?= 1000
# Tests spend much of their time waiting for checkpoints.
TEST_JOBS ?= $(shell expr 2 '*' $(JOBS))
PYTEST = $(VENV)/bin/pytest --numprocesses $(TEST_JOBS) --dist worksteal
C_FILES = $(shell find include src python packaging tests bench examples -name '*.[ch]' | sort)
NEED = @PYTHON=$(PYTHON) scripts/need-packages
NEED_LIBRDKAFKA = PYTHON=$(PYTHON) scripts/need-librdkafka $(BUILD)
# The loader finds a library in /usr/local/lib only through its cache.
LDCONFIG = @if [ -z "$(DESTDIR)" ] && [ "$$(id -u)" = 0 ]; then PATH=$$PATH:/sbin ldconfig; fi

.PHONY: all examples configure librdkafka venv python-headers python install uninstall deb wheel demo \
    test test-install test-sanitized test-threads test-long torture fuzz lint format bench \
    screenshot clean
# Ninja is parallel by itself, and two package installs cannot run at once.
.NOTPARALLEL:

all: configure
	ninja -C $(BUILD) -j $(JOBS)
	@$(NEED_LIBRDKAFKA) 2>/dev/null || \
	    echo "Could not fetch a current librdkafka. Only Kafka needs it: see docs/kafka.md."

librdkafka:
	$(NEED) python
	@$(NEED_LIBRDKAFKA)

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
	cmake --install $(BUILD) --prefix "$(PREFIX)"
	$(LDCONFIG)

uninstall: all
	packaging/uninstall $(BUILD) "$(DESTDIR)$(PREFIX)"
	$(LDCONFIG)

deb: all librdkafka
	$(NEED) deb
	packaging/deb/build $(BUILD) $(DIST)

wheel: venv
	$(NEED) build headers wheel
	packaging/wheel/build $(VENV) $(DIST)

# Nothing else needs Python's headers, so CMake may have run before they were there.
python-headers: configure
	$(NEED) python headers
	@cmake -S . -B $(BUILD) -DPython_EXECUTABLE=$$(command -v $(PYTHON)) >/dev/null

python: all python-headers
	ninja -C $(BUILD) -j $(JOBS) python_package

examples: all
	ninja -C $(BUILD) -j $(JOBS) examples

demo: all
	@$(BUILD)/pawl demo

test: all librdkafka venv python-headers
	$(NEED) test
	@scripts/need-newest-postgres
	@scripts/need-kafka >/dev/null
	@scripts/need-promtool >/dev/null
	ninja -C $(BUILD) -j $(JOBS) test_programs
	ctest --test-dir $(BUILD) --parallel $(JOBS) --output-on-failure --no-tests=error
	PAWL_BINARY=$(BUILD)/pawl $(PYTEST) $(ARGS)

test-install: deb wheel
	$(NEED) test bare
	@scripts/need-kafka >/dev/null
	PAWL_BINARY=$(BUILD)/pawl PAWL_DIST=$(DIST) $(VENV)/bin/pytest tests/packages $(ARGS)

test-sanitized:
	UBSAN_OPTIONS=print_stacktrace=1 $(MAKE) test BUILD=build/sanitized SANITIZE=address,undefined

# ThreadSanitizer is slow, so it gets the tests in which threads meet, without the exhaustive ones.
THREAD_TESTS = $(patsubst %,tests/test_%.py,crash running undo producers persistence handlers examples \
    postgres_crash postgres_stuck handler_calls call_crashes listen)
THREAD_OMITS = each_operation hundred_kills backlog every_kind the_memory 2-then-4 buckets0 retention \
    each_stage servers_restart reads_on its_slot does_not_grow are_bytes is_pruned ten_seconds \
    lag_grows cluster_member

test-threads: export TSAN_OPTIONS = halt_on_error=1 suppressions=$(CURDIR)/tests/threads.supp
test-threads: venv
	$(NEED) test
	$(MAKE) python-headers librdkafka BUILD=build/threads SANITIZE=thread
	ninja -C build/threads -j $(JOBS) all test_programs
	build/threads/unit/test_embedding
	PAWL_BINARY=build/threads/pawl $(PYTEST) $(THREAD_TESTS) \
	    -k "$(foreach part,$(THREAD_OMITS),not $(part) and) test" $(ARGS)

test-long:
	PAWL_ROUNDS=$${PAWL_ROUNDS:-20} $(MAKE) test

FUZZ_TARGETS ?= json csv values sql pgoutput stored control
FUZZ_SECONDS ?= 600
FUZZ_CORPUS ?= build/fuzz/corpus

fuzz:
	$(NEED) fuzz
	CC=clang-14 $(MAKE) configure BUILD=build/fuzz SANITIZE=address,undefined,fuzzer-no-link
	ninja -C build/fuzz -j $(JOBS) pawl-fuzz
	for target in $(FUZZ_TARGETS); do \
	    mkdir -p $(FUZZ_CORPUS)/$$target && UBSAN_OPTIONS=print_stacktrace=1 \
	    build/fuzz/tests/fuzz/pawl-fuzz $$target $(FUZZ_CORPUS)/$$target -max_len=4096 -timeout=60 \
	        -max_total_time=$(FUZZ_SECONDS) -artifact_prefix=build/fuzz/$$target- $(ARGS) || exit; \
	done

torture: all venv
	$(NEED) test
	ninja -C $(BUILD) -j $(JOBS) faults call_handlers
	PAWL_BINARY=$(BUILD)/pawl PYTHONPATH=tests $(VENV)/bin/python -m torture --faults $(FAULTS) $(ARGS)

lint: python-headers venv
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

bench: all librdkafka venv python
	$(NEED) bench
	ninja -C $(BUILD) orders counter answerer caller filler
	PYTHONPATH=tests $(VENV)/bin/python -m bench --build $(BUILD) $(ARGS)

screenshot: all venv
	$(NEED) test
	PAWL_BINARY=$(BUILD)/pawl PYTHONPATH=tests $(VENV)/bin/python scripts/screenshot.py

clean:
	rm -rf build
