BUILD ?= build
JOBS ?= $(shell nproc 2>/dev/null || echo 2)
FUZZ_SECONDS ?= 600
PREFIX ?= /usr/local
VENV ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/gesso/venv
export GESSO_BUILD := $(abspath $(BUILD))
export PYTHONDONTWRITEBYTECODE := 1
MAKEFLAGS += --no-print-directory

# $(call compile,FOLDER,OPTIONS)
compile = cmake -S . -B $(1) --log-level=WARNING $(CMAKE_FLAGS) $(2) && cmake --build $(1) -j $(JOBS)
unit_tests = ctest --test-dir $(1) --output-on-failure -j $(JOBS)
# Not every shell expands the tilde in PREFIX=~/.local.
prefix = $(if $(filter ~/%,$(firstword $(PREFIX))),$(subst ~/,$(HOME)/,$(PREFIX)),$(PREFIX))
refresh_loader = case "$(DESTDIR)$(prefix)/" in /usr/*) [ ! -w /etc ] || PATH="$$PATH:/sbin" ldconfig ;; esac

.PHONY: all demo install uninstall deb wheel python lint format parity bench gpu-check clean
.PHONY: test test-isa test-cuda test-server test-python test-install test-sanitizers fuzz

# These hold the CPU to its references, also on a machine with a card.
test test-isa test-server test-python test-install parity bench: export CUDA_VISIBLE_DEVICES :=

all:
	@scripts/packages.sh check build
	@$(call compile,$(BUILD))

# The prompt reaches the script through the environment, as it was typed.
override PROMPT := $(value PROMPT)
override MODEL := $(value MODEL)
export PROMPT MODEL
demo:
	@scripts/packages.sh install build
	@$(call compile,$(BUILD))
	@scripts/demo.sh $(BUILD)

install: all
	@cmake --install $(BUILD) --prefix "$(prefix)"
	@$(refresh_loader)

uninstall:
	@while IFS= read -r file || [ -n "$$file" ]; do rm -fv "$(DESTDIR)$$file"; done <$(BUILD)/install_manifest.txt
	@$(refresh_loader)

deb:
	@scripts/packages.sh install build deb
	@$(call compile,$(BUILD))
	@cd $(BUILD) && cpack

wheel:
	@scripts/packages.sh install build python
	@[ -x $(BUILD)/pip/bin/pip ] || $$(scripts/packages.sh python) -m venv $(BUILD)/pip
	CMAKE_ARGS="$(CMAKE_FLAGS)" $(BUILD)/pip/bin/pip wheel --no-deps --wheel-dir $(BUILD) .

# The Python package as a folder, for PYTHONPATH.
python: all
	@cmake --build $(BUILD) --target python_package
	@rm -rf $(BUILD)/python
	@cmake --install $(BUILD) --component python --prefix $(BUILD)/python >/dev/null

test:
	@scripts/packages.sh install build test
	@$(call compile,$(BUILD),-DGESSO_TESTS=ON)
	$(call unit_tests,$(BUILD))
	$$(scripts/packages.sh python) -m pytest tests/cli -n $(JOBS) --dist loadfile

# The instruction sets that this machine may lack: AVX-512 and VNNI through SIMDe, and NEON and plain x86-64 under QEMU.
test-isa:
	@scripts/packages.sh install build test isa
	@$(call compile,$(BUILD))
	@$(call compile,$(BUILD)/avx512,-DGESSO_TESTS=ON -DGESSO_CORE_ONLY=ON -DGESSO_EMULATE_AVX512=ON)
	printf '%s\n' avx512 zen5 avx512_vnni avx2_vnni | xargs -n 1 -P $(JOBS) $(BUILD)/avx512/tests/kernels
	@$(call compile,$(BUILD)/neon,-DGESSO_TESTS=ON -DGESSO_CORE_ONLY=ON -DCMAKE_TOOLCHAIN_FILE=cmake/aarch64.cmake)
	printf '%s\n' neon neon_dot | xargs -n 1 -P $(JOBS) qemu-aarch64 $(BUILD)/neon/tests/kernels
	$$(scripts/packages.sh python) -m pytest tests/emulated

# Under AddressSanitizer and UBSan, and then ThreadSanitizer. ALL=1 leaves no test of the program out.
test-sanitizers:
	@scripts/packages.sh install build test python
	@scripts/test-sanitizers.sh $(BUILD)

fuzz: all
	@scripts/packages.sh install build test fuzz
	@CC=clang $(call compile,$(BUILD)/libfuzzer,-DGESSO_TESTS=ON -DGESSO_FUZZ=ON -DGESSO_CUDA=OFF) --target fuzz_targets
	$$(scripts/packages.sh python) -m tests.fuzz $(BUILD)/libfuzzer/fuzz $(FUZZ_SECONDS) $(ONLY)

# The CUDA back end against a double of the driver and its libraries.
test-cuda:
	@scripts/packages.sh install build test cuda
	@$(call compile,$(BUILD),-DGESSO_TESTS=ON)
	@cmake --build $(BUILD) --target cuda_tests -j $(JOBS)
	$$(scripts/packages.sh python) -m pytest tests/cuda -n $(JOBS)

test-server:
	@scripts/test-server.sh

test-python:
	@scripts/packages.sh install build python
	@$(MAKE) python
	@scripts/venv.sh $(VENV)-python tests/python/requirements.txt
	PYTHONPATH=$(GESSO_BUILD)/python $(VENV)-python/bin/python -m pytest tests/python -n $(JOBS) --dist loadfile

# Every way of installing, and every build that leaves something out.
test-install:
	@scripts/packages.sh install build test python install deb
	@scripts/venv.sh $(VENV)-python tests/python/requirements.txt
	$(VENV)-python/bin/python -m pytest tests/install

lint:
	@scripts/packages.sh install build test lint
	@scripts/venv.sh $(VENV)-lint tools/requirements-lint.txt
	@scripts/lint.sh $(BUILD)/lint $(VENV)-lint

format:
	git ls-files -co --exclude-standard '*.c' '*.h' '*.cpp' '*.cu' '*.cuh' | xargs clang-format -i
	$(VENV)-lint/bin/ruff format

parity: all
	@scripts/venv.sh $(VENV) tools/requirements.txt
	$(VENV)/bin/python -m tools.parity $(ONLY)

bench: python
	@scripts/venv.sh $(VENV) tools/requirements.txt
	$(VENV)/bin/python -m tools.bench $(ONLY)

gpu-check:
	@scripts/gpu-check.sh

clean:
	rm -rf $(BUILD)
