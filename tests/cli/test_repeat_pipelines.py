"""--from and --prompt-file with pictures that go in, and with further models."""

import json
import re
from pathlib import Path

import numpy as np
import pytest

from tests.cli.pictures import BRIEF, box_mask, saved
from tests.cli.support import run
from tools.pipeline_cases import photograph
from tools.program import final_latents, gesso

PICTURE, MASKED = ("-i", "photo.png"), ("-i", "photo.png", "--mask", "mask.png")
SHARED = "a fox\nSteps: 2, Sampler: Euler, Seed: 1, Size: 32x32, "
AS_FLAGS = ("-p", "a fox", "--steps", 2, "--sampler", "euler", "-s", 1, "-W", 32, "-H", 32, "--compat", "a1111")


@pytest.fixture(autouse=True)
def files(in_own_folder, quick_of, model_of):
    saved("photo.png", photograph(37, 29))
    saved("mask.png", box_mask(37, 29, 6, 6, 24, 20))
    saved("cut.png", np.dstack([photograph(37, 29), 255 - box_mask(37, 29, 6, 6, 24, 20)]))
    for name in ("sd1", "sdxl", "refiner", "upscaler"):
        Path(name).symlink_to(quick_of(name))
    for name in ("control-sd1", "shuffling"):
        Path(name).symlink_to(model_of(name))


@pytest.mark.parametrize(
    ("pictures", "flags"),
    [
        (PICTURE, "-m sd1 --strength 0.55 -W 21 -H 30 --resize crop"),
        (PICTURE, "-m sd1 --hires-scale 1.5 --hires-strength 0.5 --hires-upscaler nearest"),
        (PICTURE, "-m sd1 --outpaint 0,9,17,0 --mask-fill nothing"),
        (PICTURE, "-m sd1 --control-net control-sd1 --canny"),
        (("-i", "cut.png"), "-m sd1 --mask-alpha --background 203040 --strength 0.6"),
        (MASKED, "-m sd1 --mask-invert --mask-blur 1.5 --mask-fill blur --compat a1111"),
        (MASKED, "-m sd1 --only-masked --mask-padding 3 -W 32 -H 24"),
        (
            (),
            "-m sd1 -W 16 -H 16 --hires-scale 1.5 --hires-steps 3 --hires-strength 0.4 --hires-upscaler latent-bicubic",
        ),
        ((), "-m sdxl -W 16 -H 16 --refiner refiner --refiner-at 0.3"),
        (
            ("--control-image", "photo.png"),
            "-m sd1 --control-net control-sd1 --control-net shuffling --control-strength 0.3 --control-strength 1.2 "
            "--control-end 0.5 --control-end 1 --control-start 0 --control-start 0.5 --control-filter canny:20:90 "
            "--control-filter none",
        ),
        (PICTURE, "-m upscaler --noise-level 99 --tile-size 32"),
    ],
)
def test_our_own_picture_is_repeated_exactly_from_the_same_pictures(pictures, flags):
    command = "upscale" if "-m upscaler" in flags else "generate"
    gesso(command, *BRIEF, *pictures, *flags.split(), "-o", "a.png")
    again = run(command, "--from", "a.png", *pictures, "-o", "b.png")
    assert "cannot honour" not in again.stderr and "the original" not in again.stderr
    assert Path("a.png").read_bytes() == Path("b.png").read_bytes()


@pytest.mark.parametrize(
    ("text", "pictures", "flags"),
    [
        (
            "Model: sd1, Denoising strength: 0.6, Hires upscale: 1.5, Hires steps: 3, Hires upscaler: Latent (bicubic)",
            (),
            "-m sd1 --hires-strength 0.6 --hires-scale 1.5 --hires-steps 3 --hires-upscaler latent-bicubic",
        ),
        (
            "Model: sd1, Denoising strength: 0.3, Hires upscale: 2, Hires upscaler: 4x-UltraSharp",
            (),
            "-m sd1 --hires-strength 0.3 --hires-scale 2 --hires-upscaler lanczos",
        ),
        (
            "Model: sd1, Denoising strength: 0.4, Mask blur: 2, Inpaint area: Only masked, Masked area padding: 4, "
            "Masked content: latent noise",
            MASKED,
            "-m sd1 --strength 0.4 --mask-blur 2 --only-masked --mask-padding 4 --mask-fill noise",
        ),
        (
            "Model: sdxl, Refiner: refiner [7440042bbd], Refiner switch at: 0.5",
            (),
            "-m sdxl --refiner refiner --refiner-at 0.5",
        ),
        (
            'Model: sd1, ControlNet 0: "Module: canny, Model: control-sd1 [d14c016b], Weight: 0.5, Processor Res: 512, '
            'Threshold A: 50.0, Threshold B: 90.0, Guidance Start: 0.0, Guidance End: 0.4, Control Mode: Balanced"',
            ("--control-image", "photo.png"),
            "-m sd1 --control-net control-sd1 --control-strength 0.5 --control-end 0.4 --control-filter canny:50:90",
        ),
    ],
)
def test_a1111s_keys(text, pictures, flags):
    model = flags.split()[1]
    assert np.array_equal(
        final_latents(model, "--from", SHARED + text, *pictures),
        final_latents(model, *AS_FLAGS, *pictures, *flags.split()),
    )


def test_pictures_that_are_missing_are_asked_for():
    steered = ("--control-net", "control-sd1", "--control-image", "photo.png")
    gesso("generate", "-m", "sd1", *BRIEF, *MASKED, *steered, "-o", "a.png")
    done = run("generate", "--from", "a.png")
    assert done.returncode == 0 and re.findall(r"the original .* with (\S+)", done.stderr) == [
        "-i",
        "--mask",
        "--control-image",
    ]
    assert re.findall(r"cannot honour (.*?):", done.stderr) == ["Denoising strength", "Mask blur", "ControlNet 0"]


def test_json_lines_bring_pictures_of_their_own():
    nets = ("-m", "sd1", *BRIEF, "--control-net", "control-sd1", "--control-net", "shuffling")
    lines = [
        {"init_image": "photo.png", "mask": "mask.png", "strength": 0.5, "count": 3, "output": "a.png"},
        {
            "control_image": ["photo.png", "cut.png"],
            "control_strength": [0.5, 2],
            "hires_scale": 1.2,
            "output": "b.png",
        },
    ]
    Path("p.jsonl").write_text("\n".join(map(json.dumps, lines)))
    gesso("generate", *nets, "--prompt-file", "p.jsonl", "--batch-size", 2)
    gesso("generate", *nets, *MASKED, "--strength", 0.5, "-s", 2, "-o", "first.png")
    hints = ("--control-image", "photo.png", "--control-image", "cut.png")
    hints += ("--control-strength", 0.5, "--control-strength", 2)
    gesso("generate", *nets, *hints, "--hires-scale", 1.2, "-s", 4, "-o", "second.png")
    assert Path("b.png").read_bytes() == Path("second.png").read_bytes()
    for _ in range(2):
        assert Path("a-2.png").read_bytes() == Path("first.png").read_bytes()
        Path("a-2.png").unlink()
        assert [p["path"] for p in gesso("generate", *nets, "--prompt-file", "p.jsonl")["pictures"]] == ["a-2.png"]


def test_a_line_with_a_bad_picture_is_named_before_any_is_painted():
    Path("p.jsonl").write_text('{"init_image": "photo.png"}\n{"init_image": "absent.png"}')
    done = run("generate", "-m", "sd1", *BRIEF, "--prompt-file", "p.jsonl")
    assert "p.jsonl, line 2: absent.png" in done.stderr and done.stdout == ""
