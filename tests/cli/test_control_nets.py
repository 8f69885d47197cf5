"""ControlNets as files, as parts of an engine, and as networks. test_pipelines.py compares their pictures."""

from pathlib import Path

import numpy as np
import pytest

from tests.cli.families import MARKER, only, write
from tests.cli.pictures import BRIEF, CONTROL_RECIPES, EXPECTED, painted, saved
from tests.cli.support import USAGE, assert_agrees, refusal, run
from tools import original_names
from tools.pipeline_cases import CASES, control_inputs, control_weights, photograph
from tools.program import final_latents, gesso, run_network


def original(name):
    return original_names.controlnet(control_weights(name, CONTROL_RECIPES[name]), CONTROL_RECIPES[name]["config"])


def assert_steers(case, net, model_of, *flags):
    own = CASES[case].controls[0].net
    assert_agrees(CASES[case].latents(lambda name: net if name == own else model_of(name), *flags), EXPECTED[case])


@pytest.mark.parametrize("name", ["control-sd1", "shuffling"])
def test_the_network_and_a_unet_that_takes_its_results_agree_with_diffusers(model_of, name):
    inputs, expected = control_inputs(CONTROL_RECIPES[name]["config"]), only(EXPECTED, f"{name}/")
    actual = run_network(model_of(name), "controlnet", inputs)
    del inputs["controlnet_cond"]
    actual |= run_network(model_of("sd1"), "unet", inputs | actual)
    assert actual.keys() == expected.keys()
    for output, value in expected.items():
        assert_agrees(actual[output], value)


def test_case_29_a_single_file_in_either_naming(engine_of):
    assert_steers("control", write(control_weights("control-sd1", CONTROL_RECIPES["control-sd1"])), engine_of)
    assert_steers("control", write(only(original("control-sd1"), "control_model.")), engine_of)
    for name in ("control-sd2", "control-vega"):
        assert_steers(f"control-with-{name}", write(original(name)), engine_of)


def test_case_29_differences_and_other_kinds_are_refused_by_name(quick):
    flags = ("generate", "-m", quick, *BRIEF, "-q", "--control-image", saved("a.png", photograph()))
    for mark, words in (("difference", "differences from a UNet"), ("lora_controlnet", "Control-LoRA")):
        assert words in refusal(*flags, "--control-net", write(original("control-sd1") | {mark: MARKER}))


def test_case_30_a_single_file_is_told_to_pool_by_a_flag_or_its_yaml(engine_of):
    net = write(original("shuffling"), "shuffle.safetensors")
    assert "add --control-pooling average" in run("inspect", net).stderr
    assert_steers("control-shuffle", net, engine_of, "--control-pooling", "average")
    Path("shuffle.yaml").write_text("model:\n  params:\n    global_average_pooling: True\n")
    assert_steers("control-shuffle", net, engine_of)


def test_an_engine_bundles_several_and_uses_them_only_when_asked(model_of):
    case = CASES["control-shuffle-second"]
    nets = ("--control-net", model_of("control-sd1"), "--control-net", write(original("shuffling")))
    pooling = ("--control-pooling", "auto", "--control-pooling", "average")
    gesso("compile", "-m", model_of("sd1"), *nets, *pooling, "-o", "all.gesso")
    hints = [word for c in case.controls for word in ("--control-image", saved(f"{c.net}.png", case.hint(c)))]
    strengths = [word for c in case.controls for word in ("--control-strength", c.strength)]
    flags = case.picture.flags()
    assert_agrees(final_latents("all.gesso", *flags, *hints, *strengths), EXPECTED["control-shuffle-second"])
    assert np.array_equal(final_latents("all.gesso", *flags), final_latents(model_of("sd1"), *flags))


@pytest.mark.parametrize("form", ["diffusers", "safetensors"])
def test_one_converts_for_other_tools(model_of, engine_of, form):
    gesso("convert", "-m", model_of("control-sd1"), "--to", form, "-o", "converted")
    assert_steers("control", "converted", engine_of)


def test_the_hint_is_encoded_outside_the_loop(model_of):
    flags = ("--control-net", model_of("control-sd1"), "--control-image", saved("a.png", photograph()), "--profile")
    layers = gesso("bench", "-m", model_of("sd1"), *flags, "--runs", 1)["stages"]["guided step"]["profile"]["layers"]
    names = " ".join(layer["name"] for layer in layers if layer["flops"])
    assert "controlnet_mid_block" in names and "cond_embedding" not in names and "time_emb" not in names


def test_the_hint_gives_the_size_or_is_the_picture_itself(model_of, quick_of):
    steered = (quick_of("sd1"), "--control-net", model_of("control-sd1"), "--canny")
    hint = saved("a.png", photograph(37, 29))
    assert painted(*steered, "--control-image", hint).shape == (29, 37, 3)
    assert np.array_equal(painted(*steered, "-i", hint), painted(*steered, "-i", hint, "--control-image", hint))
    assert np.array_equal(painted(*steered, "-i", hint, "--control-strength", 0), painted(quick_of("sd1"), "-i", hint))


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (("--control-net", "control-sd2"), "control-sd2 is a ControlNet for SD 2.x, but sd1 is SD 1.x"),
        (("--control-net", "control-xl"), "control-xl is a ControlNet for SDXL, but sd1 is SD 1.x"),
        (("--control-net", "control-lcm"), "a UNet of another shape"),
        (("--control-net", "sd1"), "has no controlnet"),
        ((), "name a ControlNet with --control-net"),
        (("--control-net", "control-sd1", "--control-image", "a.png"), "once for each of the 1 ControlNets"),
        (("--control-start", 0.6, "--control-end", 0.5), "end is 0.5"),
        (("--control-filter", "depth"), "none|canny"),
    ],
)
def test_what_does_not_fit_is_refused_before_the_model_runs(model_of, quick_of, flags, words):
    Path("sd1").symlink_to(quick_of("sd1"))
    for name in CONTROL_RECIPES.keys() & flags:
        Path(name).symlink_to(model_of(name))
    done = run("generate", "-m", "sd1", *BRIEF, "--control-image", saved("a.png", photograph()), *flags)
    assert done.returncode == USAGE and words in done.stderr and "sampling" not in done.stderr


def test_case_16_one_given_as_the_model_is_told_where_it_belongs():
    said = refusal("generate", "-m", write(original("control-sd1")), *BRIEF, "-q")
    assert "a ControlNet for SD 1.x; give -m a checkpoint, and this to --control-net" in said


def test_another_familys_is_not_bundled(model_of):
    flags = ("compile", "-m", model_of("sd1"), "--control-net", model_of("control-xl"), "-o", "a.gesso")
    assert "a ControlNet for SDXL" in refusal(*flags, status=USAGE)
