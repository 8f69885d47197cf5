"""What `gesso generate` writes and says."""

import os
import pty
import re
import signal
import subprocess
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from tests.cli.pictures import pixels_of
from tests.cli.support import FAILURE, QUICK, command, run
from tools.program import gesso


def test_the_picture_holds_a1111s_parameters(toy):
    gesso("generate", "-m", toy, *QUICK, "-W", 24, "-p", "a fox,\nsnow", "-n", "blurry", "--rng", "cpu", "-o", "a.png")
    picture = Image.open("a.png")
    *prompts, settings = picture.text["parameters"].split("\n")
    assert (picture.size, picture.mode) == ((24, 16), "RGB")
    assert prompts == ["a fox,", "snow", "Negative prompt: blurry"]
    assert settings.startswith(
        "Steps: 1, Sampler: DPM++ 2M, Schedule type: Karras, CFG scale: 7.0, Seed: 1, Size: 24x16"
    )
    assert ", Model: toy, " in settings and ", RNG: CPU, " in settings


@pytest.mark.parametrize(
    ("prompt", "stored", "chunk"),
    [
        pytest.param("crème", "crème", b"tEXt", marks=pytest.mark.needs("CODECS")),
        ("赤い家 🏠", "赤い家 🏠", b"iTXt"),
        (b"caf\xe9 %s", "caf\ufffd %s", b"iTXt"),
    ],
)
def test_any_prompt_is_stored_as_text(toy, prompt, stored, chunk):
    assert run("generate", "-m", toy, *QUICK, "-p", prompt, "-o", "a.png").returncode == 0
    assert Image.open("a.png").text["parameters"].startswith(stored + "\n")
    assert chunk + b"parameters" in Path("a.png").read_bytes()


@pytest.mark.parametrize(
    ("flags", "names"),
    [
        ((), ["gesso-00001.png", "gesso-00002.png"]),
        (("-o", "a.png"), ["a-1.png", "a-2.png"]),
        (("-o", "new/%s-%03d.png"), ["new/%s-001.png", "new/%s-002.png"]),
        (("-o", "new/folder/", "--prefix", "é x"), ["new/folder/é x-00001.png", "new/folder/é x-00002.png"]),
    ],
)
def test_names_of_several_pictures(toy, flags, names):
    assert run("generate", "-m", toy, *QUICK, "-b", 2, *flags).stdout.splitlines() == names
    assert sorted(str(path) for path in Path().rglob("*") if path.is_file()) == names


def test_a_new_name_never_replaces_a_file(toy):
    Path("gesso-00001.png").write_text("mine")
    assert run("generate", "-m", toy, *QUICK).stdout == "gesso-00002.png\n"
    assert Path("gesso-00001.png").read_text() == "mine"


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="there is no /dev/full")
def test_a_name_that_cannot_be_printed_is_a_failure(quick):
    with open("/dev/full", "w") as full:
        done = subprocess.run(command("generate", "-m", quick, *QUICK), stdout=full, stderr=subprocess.PIPE, text=True)
    assert done.returncode == FAILURE and "cannot write to standard output" in done.stderr


def test_a_random_seed_is_printed_and_counts_up(toy):
    done = run("generate", "-m", toy, "-p", "a", "--steps", 1, "-b", 2, "-o", "a.png")
    first, second = map(int, re.findall(r"seed (\d+)", done.stderr))
    gesso("generate", "-m", toy, "-p", "a", "--steps", 1, "-s", second, "-o", "again.png")
    assert second == first + 1
    assert np.array_equal(pixels_of("again.png"), pixels_of("a-2.png"))
    assert not np.array_equal(pixels_of("again.png"), pixels_of("a-1.png"))


def test_ctrl_c_stops_cleanly_and_keeps_the_old_picture(toy):
    Path("a.png").write_text("old")
    flags = ("-W", 256, "-H", 256, "--steps", 1000, "-o", "a.png", "-v")
    with subprocess.Popen(command("generate", "-m", toy, *QUICK, *flags), stderr=subprocess.PIPE, text=True) as painter:
        painter.stderr.readline()
        painter.send_signal(signal.SIGINT)
        assert painter.stderr.read().endswith("gesso: interrupted\n")
    assert painter.returncode == 130
    assert os.listdir() == ["a.png"] and Path("a.png").read_text() == "old"


def test_progress_is_a_bar_on_a_terminal(toy):
    try:
        screen, terminal = pty.openpty()
    except OSError:
        pytest.skip("this system has no pseudo-terminals")
    subprocess.run(command("generate", "-m", toy, *QUICK), stderr=terminal, stdout=subprocess.DEVNULL, check=True)
    assert re.search(rb"\r.*sampling \[#+\] 1/1", os.read(screen, 4096))


def test_progress_is_plain_lines_elsewhere(toy):
    plain = run("generate", "-m", toy, *QUICK).stderr
    assert "sampling: 1/1" in plain and "\033" not in plain
    assert run("generate", "-m", toy, *QUICK, "-q").stderr == ""


def test_help_takes_a_command():
    assert "--prompt" in run("help", "generate").stdout


def test_every_device_has_an_isa_though_a_cards_is_null():
    devices = gesso("devices")["devices"]
    assert {(device["name"], device["isa"] is None) for device in devices} == {("cpu", False), ("cuda", True)}


def test_bench_profiles_each_layer_of_a_picture(toy):
    stages = gesso("bench", "-m", toy, "--profile", "--runs", 2)["stages"]
    assert list(stages) == ["guided step", "decode"] and stages["guided step"]["runs"] == 2
    layers = stages["guided step"]["profile"]["layers"]
    names = {layer["name"] for layer in layers if layer["flops"]}
    assert "conv_in" in names and not any("time_emb" in name or "attn2.to_k" in name for name in names)
    # Its 3x3x32x4 multiplications and additions on 8x8 cells, for both prompts.
    assert next(layer["flops"] for layer in layers if layer["name"] == "conv_out") == 2 * 9 * 32 * 4 * 64 * 2
    assert next(layer["shape"] for layer in layers if layer["name"] == "conv_in") == "1x8x8x32"


@pytest.mark.skipif(not Path("/proc/self/status").exists(), reason="there is no /proc")
def test_the_peak_memory_leaves_out_the_callers(toy):
    ballast = np.ones(400_000_000, np.uint8)
    assert 1e6 < gesso("generate", "-m", toy, *QUICK)["peak_memory"] < ballast.nbytes
