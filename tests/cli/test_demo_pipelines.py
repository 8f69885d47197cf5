"""The pipelines on the trained demo model, whose pictures have a meaning that pixels can confirm."""

import random

import numpy as np
import pytest
from PIL import Image

from tests.cli.pictures import box_mask, difference, pixels_of, saved
from tools.demo_model import check, scenes
from tools.demo_model.scenes import SIDE, Scene

GIVEN, OTHER = Scene("red", "house", "hill", "noon"), Scene("blue", "tent", "snow", "night")
DRAWN = np.asarray(scenes.draw(GIVEN, random.Random(1)))


def repainted(scene, *flags):
    return check.paint(scene.caption(), "-i", saved("given.png", DRAWN), "-s", 1, *flags)


@pytest.mark.parametrize("compat", ["diffusers", "a1111"])
def test_a_low_strength_keeps_the_picture_and_a_high_one_follows_the_prompt(compat):
    results = [repainted(OTHER, "--strength", strength, "--compat", compat) for strength in (0.05, 0.3, 1)]
    slight, middling, whole = (difference(np.asarray(result), DRAWN) for result in results)
    assert slight < middling < whole and check.shows(results[0], GIVEN) and check.shows(results[2], OTHER)


@pytest.mark.parametrize("flags", [(), ("--compat", "a1111", "--mask-fill", "blur"), ("--only-masked",)])
def test_inpainting_changes_the_object_and_nothing_else(flags):
    wanted, mask = Scene("blue", "house", "hill", "noon"), box_mask(SIDE, SIDE, 16, 24, 112, 120)
    result = repainted(wanted, "--mask", saved("mask.png", mask), *flags)
    assert check.shows(result, wanted) and check.colour_areas(result)["red"] == 0
    assert np.array_equal(np.asarray(result)[mask == 0], DRAWN[mask == 0])


@pytest.mark.parametrize("scene", [GIVEN, OTHER])
def test_outpainting_goes_on_with_a_sky_that_the_prompt_does_not_name(scene):
    scenes.draw(scene, random.Random(1)).crop((0, 0, SIDE - 32, SIDE)).save("narrow.png")
    wide = check.paint("", "-i", "narrow.png", "--outpaint", "0,0,32,0", "-s", 1)
    assert check.sky_of(wide.crop((SIDE - 32, 0, SIDE, SIDE))) == scene.sky


@pytest.mark.parametrize("upscaler", ["latent", "lanczos"])
def test_a_hires_fix_keeps_its_first_picture(upscaler):
    def painted(seed, *flags):
        return check.paint("", "-s", seed, "--steps", 10, *flags).resize((SIDE, SIDE))

    large = painted(1, "--hires-scale", 1.5, "--hires-strength", 0.4, "--hires-upscaler", upscaler)
    own, *others = (difference(np.asarray(large), np.asarray(painted(seed))) for seed in (1, 2, 3))
    assert 2 * own < min(others)


@pytest.mark.parametrize("scene", [GIVEN, OTHER])
def test_a_preview_resembles_the_picture(scene):
    small = check.paint(scene.caption(), "-s", 1, "--preview", "preview.png").resize((16, 16), Image.Resampling.BOX)
    flat = np.broadcast_to(np.mean(small, axis=(0, 1)), (16, 16, 3))
    assert 2 * difference(pixels_of("preview.png"), np.asarray(small)) < difference(flat, np.asarray(small))
