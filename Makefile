# The front door. CMake does the building; docs/building.md describes each target.
PREFIX ?= /usr/local
BUILD ?= build
JOBS ?= $(shell nproc)
WERROR = OFF
SECONDS = 300

# CMake reads this only when it first configures a folder.
export CMAKE_GENERATOR ?= $(if $(shell command -v ninja),Ninja,Unix Makefiles)
MAKEFLAGS += --no-print-directory

CONFIGURE = cmake -S . --log-level=WARNING -DFLOODLINE_WERROR=$(WERROR)
C_FILES = $(shell find include src tests bench examples -name '*.[ch]' -o -name '*.cpp')
# The shell finds these, as make would look before .venv exists.
PYTHON_HEADERS = $$(.venv/bin/python -c 'import sysconfig; print(sysconfig.get_path("include"))')
NVTX_HEADERS = $$(echo .venv/lib/*/site-packages/nvidia/cu13/include)
TRACY_HEADERS = build/tracy/include/tracy
TIDY_FILES = $(filter-out %.h $(if $(wildcard $(TRACY_HEADERS)),,%/tracy.cpp),$(C_FILES))

.PHONY: build demo test lint lint-web unit-tests heavy-tests soak cross-test install wheel gpu-check bench format clean
.NOTPARALLEL:

build:
	@scripts/setup.sh build
	$(CONFIGURE) -B "$(BUILD)"
	cmake --build "$(BUILD)" --parallel $(JOBS) --target floodline guests manual

demo: build
	@scripts/setup.sh demo
	@scripts/demo.sh "$(BUILD)/floodline" "$(BUILD)/demo.flood"

test:
	@MAKE="$(MAKE)" scripts/test.sh "$(BUILD)"

heavy-tests:
	FLOODLINE="$(BUILD)/floodline" .venv/bin/pytest -m heavy -n 2 --dist loadfile -p no:cacheprovider

soak: build
	@scripts/setup.sh test-tools format
	SOAK_SEED=$(or $(SEED),$(shell od -An -N3 -tu4 /dev/urandom | tr -d ' ')) \
	    FLOODLINE="$(BUILD)/floodline" nice .venv/bin/pytest tests/soak -rPfEs -k '$(ONLY)'

unit-tests:
	@scripts/setup.sh build test-tools
	$(CONFIGURE) -B "$(BUILD)/sanitize" -DFLOODLINE_SANITIZE=ON
	cmake --build "$(BUILD)/sanitize" --parallel $(JOBS) --target unit_tests
	cd "$(BUILD)/sanitize" && ctest --parallel $(JOBS) --output-on-failure --no-tests=error

cross-test:
	@scripts/setup.sh cross
	$(CONFIGURE) -B "$(BUILD)/aarch64" -DFLOODLINE_WERROR=ON -DCMAKE_TOOLCHAIN_FILE=cmake/Aarch64.cmake
	cmake --build "$(BUILD)/aarch64" --parallel $(JOBS) --target floodline guests extension unit_tests
	cd "$(BUILD)/aarch64" && ctest --parallel $(JOBS) --output-on-failure --no-tests=error
	@grep -h '^Skipped:' "$(BUILD)/aarch64/Testing/Temporary/LastTest.log" | sort | uniq -c

.PHONY: fuzz
fuzz: build
	@scripts/setup.sh fuzz
	CC=clang $(CONFIGURE) -B "$(BUILD)/fuzz" -DFLOODLINE_SANITIZE=ON -DFLOODLINE_FUZZ=ON
	cmake --build "$(BUILD)/fuzz" --parallel $(JOBS) --target fuzzer
	FLOODLINE="$(BUILD)/floodline" nice -n 10 .venv/bin/python tests/fuzz/run.py "$(BUILD)/fuzz" \
	    $(SECONDS) $(TARGETS)

lint:
	@scripts/setup.sh build test
	@echo clang-format; clang-format --dry-run --Werror $(C_FILES)
	.venv/bin/ruff format --check
	.venv/bin/ruff check
	.venv/bin/mypy
	$(MAKE) lint-web
	shellcheck scripts/*.sh .ci/run
	@echo clang-tidy; scripts/changed-since.sh "$(SINCE)" $(TIDY_FILES) | xargs -r -P $(JOBS) -n 16 \
	    scripts/tidy.sh "$(BUILD)/tidy" -D_GNU_SOURCE -DFLOODLINE_VERSION='"0"' \
	    -Iinclude -Isrc -DPy_LIMITED_API=0x03090000 -isystem "$(PYTHON_HEADERS)" \
	    -isystem "$(NVTX_HEADERS)" -isystem $(TRACY_HEADERS) $$(mpicc --showme:compile)

# Debian's eslint finds its modules by itself only under Debian's node.
lint-web:
	NODE_PATH=/usr/share/nodejs eslint --format unix src/views/html/web
	tsc --project src/views/html/web

format:
	@scripts/setup.sh format
	@echo clang-format; clang-format -i $(C_FILES)
	.venv/bin/ruff format

install: build
	DESTDIR="$(DESTDIR)" cmake --install "$(BUILD)" --component native \
	    --prefix "$(patsubst ~/%,$(HOME)/%,$(PREFIX))"

wheel:
	@scripts/setup.sh wheel
	scripts/release.sh "$(BUILD)/toolchain" dist

# Builds nothing if there is a wheel, as a machine with a GPU may have no network.
gpu-check: $(if $(wildcard dist/*.whl),,wheel)
	@scripts/gpu-check.sh dist $(CHECKS)

bench: build
	@scripts/setup.sh bench
	.venv/bin/python bench/run.py "$(BUILD)/floodline"

clean:
	rm -rf "$(BUILD)" dist .hypothesis .mypy_cache .pytest_cache .ruff_cache
