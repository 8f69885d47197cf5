"""Image to image, the refiner, the hires fix, the upscaler, batches and previews."""

import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from tests.cli.families import original, without, write
from tests.cli.pictures import BRIEF, EXPECTED, box_mask, painted, pixels_of, saved
from tests.cli.support import FAILURE, USAGE, assert_agrees, command, refusal, run
from tools.pipeline_cases import CASES, CONTROL_NETS, TILE_LEFTS, TILE_TOPS, photograph
from tools.program import final_latents, gesso, run_network

# These differ from others only in what the tests of samplers and families cover. `make parity` runs them too.
LEFT_OUT = {f"{task}-{kind}" for task in ("repaint", "inpaint") for kind in ("euler", "dpm++2m_sde", "dpm-solver++")}
LEFT_OUT |= {
    "inpaint-lms",
    "inpaint-sd2",
    "repaint-unipc",
    "repaint-ddim",
    "repaint-euler_a",
    "control-with-control-vega",
}
CHOSEN = {name: case for name, case in CASES.items() if name not in LEFT_OUT and not case.rounds_midway}


@pytest.fixture(scope="module")
def latents_of(engine_of):
    """The cases, from engines. They are too small for threads, so they run side by side instead."""
    for name in {case.family for case in CHOSEN.values()} | CONTROL_NETS.keys():
        engine_of(name)
    with ThreadPoolExecutor(4) as pool:
        return {name: pool.submit(case.latents, engine_of, "-t", 1) for name, case in CHOSEN.items()}


@pytest.mark.parametrize("name", CHOSEN)
def test_a_run_agrees_with_its_reference(latents_of, name):
    assert_agrees(latents_of[name].result(), EXPECTED[name])


@pytest.mark.parametrize("name", ["inpaint-inpainting", "upscale-noisier"])
def test_single_files_do_the_same(file_of, name):
    assert_agrees(CASES[name].latents(file_of), EXPECTED[name])


@pytest.mark.parametrize(
    ("flags", "size"),
    [
        ((), (37, 29)),
        (("-W", 74), (74, 58)),
        (("-H", 10), (13, 10)),
        (("-W", 21, "-H", 50), (21, 50)),
        (("--hires-scale", 2), (74, 58)),
        (("--outpaint", "1,2,3,10"), (41, 41)),
    ],
)
def test_the_result_has_the_size_that_is_expected(quick, flags, size):
    assert painted(quick, "-i", saved("a.png", photograph(37, 29)), *flags).shape == (*size[::-1], 3)


def test_an_odd_picture_is_not_resampled(quick):
    odd = photograph(37, 29)
    padded = np.pad(odd, ((0, 3), (0, 3), (0, 0)), "edge")
    assert np.array_equal(
        painted(quick, "-i", saved("a.png", odd)), painted(quick, "-i", saved("b.png", padded))[:29, :37]
    )
    assert painted(quick, "-i", saved("c.png", odd[:1, :1])).shape == (1, 1, 3)


def test_cropping_takes_the_middle(quick):
    wide = photograph(48, 16)
    cropped = painted(quick, "-i", saved("a.png", wide), "-W", 16, "-H", 16, "--resize", "crop")
    assert np.array_equal(cropped, painted(quick, "-i", saved("b.png", wide[:, 16:32])))


@pytest.mark.parametrize("name", ["control-shuffle-second", "inpaint-partly-9", "refine-euler_a", "hires-lanczos"])
def test_a_picture_is_the_same_in_any_batch(engine_of, name):
    arguments = CASES[name].arguments(Path(), engine_of)
    gesso(*arguments, "-s", 6, "-b", 3, "--batch-size", 2, "-o", "a.png", "--save-latents", "a.npy")
    if not CASES[name].rounds_midway:
        assert_agrees(np.load("a-2.npy"), EXPECTED[name])
    gesso(*arguments, "-s", 7, "-b", 2, "-o", "alone.png")
    assert all(Path(f"alone-{n}.png").read_bytes() == Path(f"a-{n + 1}.png").read_bytes() for n in (1, 2))


def test_a_hires_fix_through_the_pixels_is_image_to_image_on_the_first_picture(quick):
    """As A1111 does it, with the seed again, and with its 3 steps as the last of 6."""
    flags = ("-p", "a house", "-s", 7, "--compat", "a1111")
    first = (*flags, "-W", 40, "-H", 24, "--steps", 3)
    gesso("generate", "-m", quick, *first, "-o", "first.png")
    chained = final_latents(quick, *flags, "-i", "first.png", "-W", 80, "-H", 48, "--steps", 6, "--strength", 0.4)
    hires = ("--hires-scale", 2, "--hires-strength", 0.5, "--hires-upscaler")
    assert np.array_equal(final_latents(quick, *first, *hires, "lanczos"), chained)
    assert not np.allclose(final_latents(quick, *first, *hires, "nearest"), chained, rtol=1e-3)


def test_each_picture_is_saved_before_the_next_is_begun(quick):
    Path("a-2.png").mkdir()
    done = run("generate", "-m", quick, *BRIEF, "-b", 3, "--batch-size", 3, "-o", "a.png")
    assert (done.returncode, done.stdout) == (FAILURE, "a-1.png\n") and pixels_of("a-1.png").shape == (64, 64, 3)
    both = subprocess.check_output(
        command("generate", "-m", quick, *BRIEF, "-b", 2), stderr=subprocess.STDOUT, text=True
    )
    assert both.index("gesso-00001.png") < both.rindex("sampling")


def test_previews_change_nothing(quick):
    plain = painted(quick, "-W", 72, "-H", 40)
    assert np.array_equal(painted(quick, "-W", 72, "-H", 40, "--preview", "small.jpg"), plain)
    assert pixels_of("small.jpg").shape == (5, 9, 3)


def test_a_model_without_an_encoder_says_what_it_cannot_do():
    model = write(without(original("tiny"), "first_stage_model.encoder.", "first_stage_model.quant"))
    flags = ("generate", "-m", model, *BRIEF)
    assert "no vae_encoder" in refusal(*flags, "-q", "-i", saved("a.png", photograph()))
    done = run(*flags, "-W", 8, "-H", 8, "--preview", "small.png")
    assert done.returncode == 0 and "no previews" in done.stderr


def test_the_refiner_may_take_no_step_or_all(quick_of):
    flags = (*BRIEF, "-W", 16, "-H", 16)
    refining = (quick_of("sdxl"), *flags, "--refiner", quick_of("refiner"), "--refiner-at")
    assert np.array_equal(final_latents(*refining, 1), final_latents(quick_of("sdxl"), *flags))
    assert np.array_equal(final_latents(*refining, 0), final_latents(quick_of("refiner"), *flags))
    assert "no step is late enough" in run("generate", "-m", *refining, 1).stderr


def test_upscaled_tiles_fade_into_each_other(engine_of):
    gesso(*CASES["upscale-tiles"].arguments(Path(), engine_of), "-o", "a.png")
    result, latents = pixels_of("a.png"), EXPECTED["upscale-tiles"] / 0.08333
    tiles = np.concatenate([latents[..., y : y + 16, x : x + 16] for y in TILE_TOPS for x in TILE_LEFTS])
    decoded = run_network(engine_of("upscaler"), "vae_decoder", {"latent_sample": tiles})["sample"]
    pieces = iter((decoded.transpose(0, 2, 3, 1).clip(-1, 1) + 1) * 127.5)

    def join(left, right, start):
        overlap = left.shape[1] - start
        share = (np.arange(overlap)[:, None] + 0.5) / overlap
        return np.hstack(
            [left[:, :start], left[:, start:] * (1 - share) + right[:, :overlap] * share, right[:, overlap:]]
        )

    upper, lower = (join(join(next(pieces), next(pieces), 4 * 9), next(pieces), 4 * 18) for _ in TILE_TOPS)
    expected = join(upper.swapaxes(0, 1), lower.swapaxes(0, 1), 4 * 4).swapaxes(0, 1)
    assert result.shape == (80, 136, 3) and np.abs(result - expected).max() < 3.5  # three roundings, two 8-bit shares


@pytest.mark.parametrize(
    ("model", "flags", "status", "words"),
    [
        ("upscaler", (), USAGE, "with -i"),
        ("upscaler", ("-i", "a.png", "--noise-level", 351), USAGE, "0 to 350"),
        ("upscaler", ("-i", "long.png"), USAGE, "past the limit of 8192"),
        ("upscaler", ("-i", "a.png", "--vae", "sd1"), USAGE, "VAE"),
        ("sd1", ("-i", "a.png"), FAILURE, "not an upscaler"),
    ],
)
def test_case_22_what_cannot_be_upscaled_is_refused(quick_of, model, flags, status, words):
    saved("a.png", photograph(8, 8))
    Image.new("RGB", (2049, 1)).save("long.png")
    Path("sd1").symlink_to(quick_of("sd1"))
    assert words in refusal("upscale", "-m", quick_of(model), *BRIEF, *flags, "-q", status=status)


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (("--strength", 0.5), "--strength needs a picture"),
        (("-i", "a.png", "--strength", 1.5), "from 0 to 1"),
        (("-i", "a.png", "--strength", 0.1), "takes none of the 2 steps"),
        (("-i", "a.png", "--background", "pink"), "white, black or a colour"),
        (("-i", "long.png"), "make it smaller with -W"),
        (("-i", "longer.png", "-H", 8192), "make it smaller with -W"),  # a width past 32 bits
        (("--refiner-at", 0.5), "needs --refiner"),
        (("--refiner", "refiner"), "their VAEs differ"),
        (("--refiner", "refiner", "--refiner-at", 80), "from 0 to 1"),
        (("--hires-steps", 3), "needs --hires-scale"),
        (("--hires-scale", 0.5), "at least 1"),
        (("--hires-scale", 2, "--hires-upscaler", "esrgan"), "choose one of latent"),
        (("--hires-scale", 8, "-W", 2048, "-H", 8), "lower the hires scale"),
        (("--hires-scale", 2, "-i", "a.png", "--mask", "mask.png"), "takes no mask"),
        (("--batch-size", 65), "from 1 to 64"),
    ],
)
def test_a_bad_setting_is_refused_before_the_model_runs(quick, quick_of, flags, words):
    saved("a.png", photograph())
    saved("mask.png", box_mask(56, 40, 0, 0, 9, 9))
    Image.new("RGB", (8193, 1)).save("long.png")
    Image.new("L", (300_000, 1)).save("longer.png")
    Path("refiner").symlink_to(quick_of("refiner"))
    done = run("generate", "-m", quick, *BRIEF, *flags)
    assert done.returncode == USAGE and words in done.stderr and "sampling" not in done.stderr
