"""The demo model is trained, so its pictures have a meaning that pixels can confirm."""

import os
import random
import subprocess
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from tests.cli.mock_hub import Hub
from tests.cli.support import run
from tools.demo_model import check, scenes
from tools.program import PROGRAM
from tools.seeded import ROOT


def test_the_checker_reads_drawn_scenes_and_nothing_else():
    rng = random.Random(0)
    for scene in scenes.SCENES[::5]:
        picture = scenes.draw(scene, rng)
        assert check.shows(picture, scene)
        assert not check.shows(picture, replace(scene, sky="noon" if scene.sky == "dawn" else "dawn"))
    noise = Image.fromarray(np.random.default_rng(0).integers(0, 256, (128, 128, 3), np.uint8))
    assert check.colour_of(noise) is None and check.sky_of(noise) is None


def test_scenes_left_out_of_training_have_their_colour_and_sky():
    assert np.mean(list(map(check.shows, check.paint_held_out(), check.HELD_OUT))) >= 0.85


def test_a_negative_prompt_keeps_its_sky_out():
    def nights(*flags):
        return sum(check.sky_of(check.paint("a red tent", "-s", seed, *flags)) == "night" for seed in range(12))

    assert nights("-n", "at night") == 0 < nights()


def test_a_words_weight_pushes_its_colour():
    def lead_of_red(red, blue):
        prompt = f"a (red:{red}) (blue:{blue}) tree at noon"
        areas = [check.colour_areas(check.paint(prompt, "-s", seed)) for seed in range(4)]
        return sum(area["red"] - area["blue"] for area in areas)

    assert lead_of_red(1.4, 0.6) > 0 > lead_of_red(0.6, 1.4)


def test_samplers_agree_at_many_steps():
    prompt = "a blue house in the snow at dawn"
    euler, dpm, other_seed = (
        np.asarray(check.paint(prompt, "--steps", 100, "--sampler", sampler, "-s", seed), float)
        for sampler, seed in (("euler", 1), ("dpm++2m", 1), ("dpm++2m", 2))
    )
    assert np.abs(euler - dpm).mean() < np.abs(other_seed - dpm).mean() / 4


def test_the_built_in_model_is_the_folder_and_is_small():
    for model, name in (("demo", "a.png"), (ROOT / "models/demo", "b.png")):
        assert "warning" not in run("generate", "-m", model, "-p", "A RED boat", "-s", 1, "-o", name).stderr
    assert Path("a.png").read_bytes() == Path("b.png").read_bytes()
    assert sum(path.stat().st_size for path in (ROOT / "models/demo").rglob("*")) <= 10_000_000


def test_a_prompt_with_no_known_word_gets_a_note():
    done = run("generate", "-m", "demo", "-p", "an astronaut on a horse", "--steps", 1)
    assert done.returncode == 0 and "none of the words" in done.stderr and "lighthouse" in done.stderr


def test_tiles_leave_no_seam_and_no_shift_in_tone():
    flags = ("-W", 1000, "-H", 520, "--steps", 4, "-s", 1, "-t", 2)
    whole, tiled = (np.asarray(check.paint("a pink tree", *flags, *more), float) for more in ((), ("--vae-tiling",)))
    difference = tiled - whole
    assert difference.any() and np.abs(difference.mean(axis=(0, 1))).max() < 2
    # A seam would be a line across which the difference jumps further than it does elsewhere.
    for axis in (0, 1):
        jumps = np.abs(np.diff(difference, axis=axis)).mean(axis=(1 - axis, 2))
        assert jumps.max() < 1.5
    assert "tiles" in run("generate", "-m", "demo", "-p", "a tree", *flags, "--vae-tiling").stderr


def demo_script(**variables):
    Path("build").mkdir()
    Path("build/gesso").symlink_to(PROGRAM)
    environment = {k: v for k, v in os.environ.items() if k not in ("MODEL", "PROMPT", "HF_HUB_OFFLINE")}
    script = [ROOT / "scripts/demo.sh", "build"]
    return subprocess.run(script, env=environment | variables, capture_output=True, text=True)


@pytest.mark.parametrize("reachable", [True, False])
def test_the_demo_falls_back_when_the_hub_fails(reachable):
    with Hub({}, status=403) as hub:
        if not reachable:
            hub.front.shutdown()
            hub.front.server_close()
        done = demo_script(HF_ENDPOINT=hub.front.url, no_proxy="*")
    assert done.returncode == 0 and "not Stable Diffusion" in done.stderr
    assert ("refused" if reachable else "cannot get") in done.stderr
    assert "build/demo-00001.png" in done.stdout and "build/gesso generate -m demo" in done.stdout
    assert Image.open("build/demo-00001.png").text["parameters"].startswith("a red house on a green hill at sunset\n")


def test_the_demo_takes_a_model_and_a_prompt_as_they_are_typed():
    prompt = 'a "blue" tent; $(touch x) `it`\'s $HOME'
    Path("my demo").symlink_to(ROOT / "models/demo")
    done = demo_script(MODEL="my demo", PROMPT=prompt)
    assert Image.open("build/demo-00001.png").text["parameters"].startswith(prompt + "\n")
    assert "-m 'my demo'" in done.stdout and "hub" not in done.stderr
