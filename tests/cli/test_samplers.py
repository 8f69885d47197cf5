"""The samplers' flags reach the loop. tests/unit/test_sampling.c goes through their combinations."""

import numpy as np
import pytest

from tests.cli.addons import EXPECTED, SMALL
from tests.cli.families import MARKER, original, write
from tests.cli.support import QUICK, USAGE, assert_agrees, refusal, run
from tools.program import final_latents
from tools.setting_cases import RUNS

UNSAID = ("-p", RUNS["turbo"].picture.prompt, "-n", "blurry", "-W", 56, "-H", 40, "-s", 42, "--rng", "cpu")


@pytest.mark.parametrize("name", RUNS)
def test_a_run_agrees_with_diffusers(folder_of, name):
    case = RUNS[name]
    assert_agrees(final_latents(folder_of(case.family), *case.picture.flags(), *case.flags), EXPECTED[f"run/{name}"])


def test_case_18_the_markers_set_v_prediction_and_zero_terminal_snr():
    marked = write(original("sdxl") | {"v_pred": MARKER, "ztsnr": MARKER})
    assert_agrees(final_latents(marked, *RUNS["marked"].picture.flags()), EXPECTED["run/marked"])


def test_cases_19_and_21_a_distilled_model_brings_its_sampler_and_schedule(file_of):
    assert_agrees(final_latents(file_of("sdxl"), "--family", "sdxl-turbo", *UNSAID), EXPECTED["run/turbo"])
    assert_agrees(final_latents(file_of("lcm"), *UNSAID), EXPECTED["run/distilled"])


def test_steps_of_zero_length_are_skipped(folder_of):
    flags = ("--sampler", "euler", "--sigmas", "[14.6, 14.6, 3, 0.7, 0.7, 0]")
    assert_agrees(final_latents(folder_of("tiny"), *SMALL, *flags), EXPECTED["run/sigmas"])
    assert np.isfinite(final_latents(folder_of("tiny"), *SMALL, "--sigmas", "2,2")).all()


def test_the_seed_delta_changes_only_the_noise_after_the_first(folder_of):
    def changes(sampler):
        flags = (folder_of("tiny"), *SMALL, "--sampler", sampler)
        return not np.array_equal(final_latents(*flags), final_latents(*flags, "--noise-seed-delta", 31337))

    assert changes("euler_a") and not changes("euler")


def test_a_setting_that_the_sampler_lacks_is_named(toy):
    assert "no effect on this run of dpm++2m: eta" in run("generate", "-m", toy, *QUICK, "--eta", 0).stderr


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (("--sigmas", "1,2,0"), "must fall"),
        (("--sigmas", "1;0"), "list such as"),
        (("--sigmas", ""), "give 2 to"),
        (("--eta", -1), "negative"),
        (("--sampler", "lms", "--solver-order", 5), "1 to 4"),
        (("--solver-type", "rk4"), "midpoint or heun"),
        (("--guidance-rescale", 2), "from 0 to 1"),
        (("--threshold-ratio", 99.5), "from 0 to 1"),
        (("--threshold-floor", 0), "above 0"),
        (("--beta-end", 0), "above 0"),
        (("--beta-end", 0.9), "must be from"),
        (("--compat", "comfy"), "diffusers or a1111"),
    ],
)
def test_a_bad_setting_is_refused(toy, flags, words):
    assert words in refusal("generate", "-m", toy, *QUICK, *flags, status=USAGE)
