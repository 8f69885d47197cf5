import json
import re
import resource
import subprocess

import pytest

from tools import cases, program
from tools.seeded import AGREEMENT, ROOT, relative_error, weight

REFERENCE = ROOT / "tests/reference"
TOY = json.loads((REFERENCE / "toy.json").read_text())
INPUTS = cases.network_inputs(TOY["documents"], 136, 72)
QUICK = ("-p", "a house", "-s", 1, "--steps", 1, "-W", 16, "-H", 16)
FAILURE, USAGE = 1, 2


def command(*arguments):
    return [program.PROGRAM, *(a if isinstance(a, bytes) else str(a) for a in arguments)]


def run(*arguments, **options):
    return subprocess.run(command(*arguments), capture_output=True, text=True, errors="replace", timeout=120, **options)


def refusal(*arguments, status=FAILURE, **options):
    """The one line that a command prints as it fails."""
    done = run(*arguments, **options)
    assert (done.returncode, done.stdout) == (status, ""), done.stderr
    assert done.stderr.startswith("gesso: ") and done.stderr.count("\n") == 1, done.stderr
    return done.stderr


def build_options():
    """CMake's GESSO_ options, without that prefix."""
    cache = program.BUILD / "CMakeCache.txt"
    return dict(re.findall(r"(?m)^GESSO_(\w+):\w+=(.*)$", cache.read_text())) if cache.exists() else {}


def skip_if_sanitized(reason):
    if build_options().get("SANITIZE"):
        pytest.skip(f"a sanitizer {reason}")


def limited(kind, amount):
    if kind == resource.RLIMIT_AS:
        skip_if_sanitized("needs terabytes of addresses")
    return {"preexec_fn": lambda: resource.setrlimit(kind, (amount, amount))}


def assert_agrees(actual, reference):
    assert relative_error(actual, reference) <= AGREEMENT


def toy_weights(component, salt=""):
    return {name: weight(name, shape, salt) for name, shape in TOY["weights"][component].items()}
