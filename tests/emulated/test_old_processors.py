"""The one binary, on x86-64 processors that lack the newer instruction sets. QEMU traps any that slips through."""

import json
import platform
import subprocess

import numpy as np
import pytest

from tools.cases import TINY_PICTURE
from tools.program import PROGRAM
from tools.seeded import AGREEMENT, ROOT, relative_error

REFERENCE = ROOT / "tests/reference"


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the program is not built for x86-64")
@pytest.mark.parametrize(
    ("processor", "best"), [("qemu64", "portable"), ("SandyBridge", "portable"), ("Haswell", "avx2")]
)
def test_a_picture(tmp_path, monkeypatch, processor, best):
    def gesso(*arguments):
        return json.loads(subprocess.check_output(["qemu-x86_64", "-cpu", processor, PROGRAM, *map(str, arguments)]))

    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    assert next(device["isa"] for device in gesso("devices", "--json")["devices"] if device["usable"]) == best
    gesso("generate", "-m", REFERENCE / "engine-v1.gesso", *TINY_PICTURE.flags(), "--save-latents", "a.npy", "--json")
    assert relative_error(np.load("a.npy"), np.load(REFERENCE / "engine-v1.npz")["latents"]) <= AGREEMENT
