"""What a mask means, and what it leaves alone."""

import numpy as np
import pytest
from PIL import Image, ImageFilter

from tests.cli.pictures import BRIEF, box_mask, painted, saved
from tests.cli.support import USAGE, refusal, run
from tools.pipeline_cases import photograph, soft_mask
from tools.program import final_latents

PHOTO, BOX = photograph(61, 43), box_mask(61, 43, 13, 9, 35, 27)
GIVEN = ("-i", "photo.png", "--mask", "mask.png")


@pytest.fixture(autouse=True)
def files(in_own_folder):
    saved("photo.png", PHOTO)
    saved("mask.png", BOX)


def changed(result):
    return (result != PHOTO).any(-1)


@pytest.mark.parametrize("family", ["tiny", "inpainting"])
@pytest.mark.parametrize(
    "flags",
    [(), ("--compat", "a1111", "--mask-fill", "blur"), ("--only-masked", "--mask-padding", 3, "-W", 64, "-H", 32)],
)
def test_white_is_repainted_and_the_rest_stays_exactly(quick_of, family, flags):
    assert np.array_equal(changed(painted(quick_of(family), *GIVEN, *flags)), BOX > 0)


def test_case_37_inversion_and_alpha_name_the_same_region(quick):
    expected = painted(quick, *GIVEN)
    white = np.full_like(PHOTO, 255)
    for flags in (
        ("--mask", saved("inverse.png", 255 - BOX), "--mask-invert"),
        ("--mask", saved("hole.png", np.dstack([white, 255 - BOX])), "--mask-alpha"),
        ("--mask", saved("strokes.png", np.dstack([0 * white, BOX])), "--mask-alpha", "--mask-invert"),
        ("--mask", saved("white-on-nothing.png", np.dstack([white, BOX]))),
    ):
        assert np.array_equal(painted(quick, "-i", "photo.png", *flags), expected)
    assert np.array_equal(
        changed(painted(quick, "-i", saved("cut.png", np.dstack([PHOTO, 255 - BOX])), "--mask-alpha")), BOX > 0
    )


def test_case_37_a_doubtful_mask_gets_a_warning(quick):
    flags = ("generate", "-m", quick, *BRIEF, "-i", "photo.png", "--mask")
    assert "covers the whole picture" in run(*flags, saved("full.png", BOX | 255)).stderr
    assert "add --mask-alpha" in run(*flags, saved("both.png", np.dstack([BOX | 255, 255 - BOX]))).stderr
    assert "warning" not in run(*flags, "mask.png").stderr


def test_case_38_the_model_sees_a_hard_mask_and_the_blend_a_soft_one(quick_of):
    soft = soft_mask(61, 43)
    hard = np.where(soft > 127, 255, 0).astype(np.uint8)
    flags = (quick_of("inpainting"), "-i", "photo.png", "--mask")
    assert np.array_equal(*(final_latents(*flags, saved("m.png", mask), *BRIEF) for mask in (soft, hard)))
    whole, share = painted(*flags, saved("m.png", hard)), soft[..., None] / 255
    blended = painted(*flags, saved("m.png", soft))
    assert np.abs(blended - (whole * share + PHOTO * (1 - share)))[hard > 0].max() <= 0.5
    assert not changed(blended)[soft == 0].any() and changed(blended)[(soft > 30) & (hard == 0)].mean() > 0.9


def test_a_blur_is_pillows(quick):
    blurred = np.asarray(Image.fromarray(BOX).filter(ImageFilter.GaussianBlur(2.5)))
    result = painted(quick, *GIVEN, "--mask-blur", 2.5)
    assert np.array_equal(result, painted(quick, "-i", "photo.png", "--mask", saved("blurred.png", blurred)))
    assert not changed(result)[blurred == 0].any()


def test_only_the_masked_region_is_painted_at_the_full_size(quick):
    flags = ("--only-masked", "--mask-padding", 2, "-W", 104, "-H", 88)
    around = np.s_[7:29, 11:37]
    enlarged = [Image.fromarray(part[around]).resize((104, 88), Image.Resampling.LANCZOS) for part in (PHOTO, BOX)]
    alone = ("-i", saved("near.png", np.asarray(enlarged[0])), "--mask", saved("m.png", np.asarray(enlarged[1])))
    assert np.array_equal(final_latents(quick, *BRIEF, *GIVEN, *flags), final_latents(quick, *BRIEF, *alone))


@pytest.mark.parametrize("family", ["tiny", "inpainting"])
def test_outpainting_keeps_the_picture_and_paints_the_margins(quick_of, family):
    result = painted(quick_of(family), "-i", "photo.png", "--outpaint", "9,0,20,11")
    repeated = np.pad(PHOTO, ((0, 11), (9, 20), (0, 0)), "edge")
    assert np.array_equal((result != repeated).any(-1), box_mask(90, 54, 9, 0, 70, 43) == 0)


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (("--mask", "mask.png"), "needs a picture"),
        (("-i", "photo.png", "--mask", "turned.png"), "the mask is 43x61, but the picture is 61x43"),
        (("-i", "photo.png", "--mask", "black.png"), "the mask is empty: what is white"),
        (("-i", "photo.png", "--mask-alpha"), "the mask is empty: what is transparent"),
        (("-i", "photo.png", "--only-masked"), "give a mask"),
        (("-i", "photo.png", "--mask-blur", 4), "needs --mask"),
        (("-i", "photo.png", "--outpaint", "8,8"), "LEFT,TOP,RIGHT,BOTTOM"),
        ((*GIVEN, "--mask-fill", "grey"), "original|blur|noise|nothing"),
        ((*GIVEN, "--mask-blur", -1), "from 0 to 256"),
        ((*GIVEN, "--only-masked", "--mask-padding", 1.5), "--mask-padding takes a whole number"),
    ],
)
def test_a_bad_mask_is_refused_before_the_model_is_opened(flags, words):
    saved("turned.png", BOX.T)
    saved("black.png", 0 * BOX)
    assert words in refusal("generate", "-m", "absent", *BRIEF, *flags, status=USAGE)


def test_a_mask_that_the_model_would_miss_is_refused(quick):
    flags = ("generate", "-m", quick, *BRIEF, "-q", "-i", "photo.png", "--mask")
    assert "too thin" in refusal(*flags, saved("thin.png", box_mask(61, 43, 3, 3, 5, 40)), status=USAGE)
    assert "leaves nothing" in refusal(*flags, "mask.png", "--mask-blur", 30, status=USAGE)
