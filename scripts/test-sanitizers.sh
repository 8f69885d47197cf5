#!/bin/sh
# test-sanitizers.sh BUILD_FOLDER
set -eu
python=$(scripts/packages.sh python)
jobs=$(nproc)
# A finding must not pass for the program's own refusal, whose status is 1. The failing disk loads before the sanitizer.
export ASAN_OPTIONS=exitcode=99:allocator_may_return_null=1:verify_asan_link_order=0:malloc_context_size=10
export UBSAN_OPTIONS=exitcode=99:print_stacktrace=1 TSAN_OPTIONS=exitcode=99:halt_on_error=1

# build FOLDER SANITIZERS TARGET...
build() {
    export GESSO_BUILD="$(realpath -m "$1")"
    # shellcheck disable=SC2086
    cmake -S . -B "$1" --log-level=WARNING ${CMAKE_FLAGS:-} -DGESSO_TESTS=ON -DGESSO_CUDA=OFF -DGESSO_SANITIZE="$2"
    shift 2
    cmake --build "$GESSO_BUILD" -j "$jobs" --target "$@"
}

build "$1/address" address,undefined all fuzz_targets
ctest --test-dir "$GESSO_BUILD" --output-on-failure -j "$jobs"
brief=--brief
[ -z "${ALL:-}" ] || brief=
# shellcheck disable=SC2086
"$python" -m pytest -n "$jobs" --dist loadfile $brief tests/fuzz tests/cli

# ThreadSanitizer cannot start where addresses are randomised over more bits than it knows of.
build "$1/thread" thread gesso kernels test_api test_runtime
setarch -R ctest --test-dir "$GESSO_BUILD" --output-on-failure -R test_api
setarch -R "$GESSO_BUILD/tests/test_runtime" '*pool*'
setarch -R "$GESSO_BUILD/tests/kernels" portable
venv="${XDG_CACHE_HOME:-$HOME/.cache}/gesso/venv-server"
scripts/venv.sh "$venv" tools/requirements-server.txt
setarch -R "$venv/bin/python" -m pytest -n "$jobs" tests/server/test_jobs.py
