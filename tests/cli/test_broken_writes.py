"""A full disk or a kill, at points all through each kind of write, leaves just what was there before."""

import os
import shutil
import signal
from pathlib import Path

import numpy as np
import pytest

from tests.cli.support import FAILURE, QUICK, run
from tools.limits import TINY
from tools.program import BUILD, input_flags

WRITERS = {
    "engine": ("compile", "-o", "out/a"),
    "picture": ("generate", *QUICK, "-o", "out/a.png"),
    "array": ("run", "--part", "vae_decoder", "--input=latent_sample=latent_sample.npy", "-o", "out"),
    "safetensors": ("convert", "--to", "safetensors", "-o", "out/a"),
    "diffusers": ("convert", "--to", "diffusers", "-o", "out/folder"),
    "onnx": ("convert", "--to", "onnx", "-o", "out/folder"),
}
OLD = {"a": b"old", "a.png": b"old", "sample.npy": b"old"}


def write_with(writer, **variables):
    """What is in the folder afterwards."""
    shutil.rmtree("out", ignore_errors=True)
    Path("out").mkdir()
    for name, content in OLD.items():
        Path("out", name).write_bytes(content)
    variables["LD_PRELOAD"] = str(BUILD / "tests/libfailing_disk.so")
    done = run(*WRITERS[writer], "-m", TINY, "-q", env=os.environ | variables)
    return done, {str(path.relative_to("out")): path.read_bytes() for path in Path("out").rglob("*") if path.is_file()}


@pytest.mark.parametrize("writer", WRITERS)
def test_a_write_that_breaks_off(writer):
    input_flags(Path(), {"latent_sample": np.ones((1, 4, 2, 2))})
    write_with(writer)  # a first run writes to the cache too
    done, written = write_with(writer)
    assert done.returncode == 0 and written != OLD
    calls = range(1, int(done.stderr.split()[-1]) + 1)
    for call in sorted({*calls[:6], *calls[:: len(calls) // 8 + 1], *calls[-6:]}):
        done, left = write_with(writer, FAIL_AT=str(call))
        assert (done.returncode, left) == (FAILURE, OLD) and "No space left" in done.stderr, call
        assert sorted(os.listdir("out")) == sorted(OLD)
        done, left = write_with(writer, FAIL_AT=str(call), FAIL_BY_KILL="1")
        assert done.returncode == -signal.SIGKILL
        assert {name: content for name, content in left.items() if not name.startswith(".gesso-")} == OLD, call
