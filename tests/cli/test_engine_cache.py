"""`--cache-dir`: when an engine is reused, and when it is compiled again."""

import os
import subprocess
from pathlib import Path

from tests.cli import engine_format
from tests.cli.support import QUICK, assert_agrees, command, run, toy_weights
from tools import seeded
from tools.cases import PICTURES
from tools.program import final_latents


def compiles(model, *flags):
    done = run("generate", "-m", model, *QUICK, "--cache-dir", "engines", *flags)
    assert done.returncode == 0, done.stderr
    return "compiling" in done.stderr


def engines():
    return list(Path("engines").glob("*.gesso"))


def test_an_engine_is_reused_until_the_options_or_the_model_change(own_toy, expected, edit_json):
    assert compiles(own_toy) and not compiles(own_toy) and not compiles(own_toy, "-W", 32)
    assert compiles(own_toy, "--clip-skip", 2) and compiles(own_toy, "--precision", "fp32") and not compiles(own_toy)
    seeded.write_safetensors(own_toy / "vae/diffusion_pytorch_model.safetensors", toy_weights("vae", "other"))
    assert compiles(own_toy)
    edit_json(own_toy / "scheduler/scheduler_config.json", prediction_type="sample")
    latents = final_latents(own_toy, *PICTURES["odd-size"].flags(), "--cache-dir", "engines")
    assert_agrees(latents, expected["prediction/sample"])
    assert len(engines()) == 3


def test_an_engine_that_is_damaged_or_of_another_format_is_replaced(toy):
    compiles(toy)
    [path] = engines()
    engine = path.read_bytes()
    for other in (engine[:1000], engine_format.rewritten(engine, engine_format.manifest(engine), version=1000)):
        path.write_bytes(other)
        assert compiles(toy) and path.read_bytes() == engine


def test_processes_share_the_folder(toy):
    flags = ("generate", "-m", toy, *QUICK, "--cache-dir", "engines")
    painters = [subprocess.Popen(command(*flags, "-o", f"{i}.png"), stderr=subprocess.PIPE) for i in range(4)]
    assert sum(b"compiling" in painter.communicate()[1] for painter in painters) == 1
    assert len({Path(f"{i}.png").read_bytes() for i in range(4)}) == 1


def test_no_engine_is_cached_unless_asked(toy, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    before = set(toy.rglob("*"))
    run("generate", "-m", toy, *QUICK, "-o", "a.png")
    assert os.listdir() == ["a.png"] and set(toy.rglob("*")) == before
