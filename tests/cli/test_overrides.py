"""What a model predicts, how large it paints, and the flags and original configs that say so."""

import json
from pathlib import Path

import numpy as np
import pytest

from tests.cli.families import (
    MARKER,
    UNET,
    assert_paints,
    assert_parts_agree,
    original,
    weights,
    without,
    write,
)
from tests.cli.support import QUICK, USAGE, refusal, run
from tools import original_names
from tools.program import gesso

SD2_CONFIG = """\
shared: &shared {in_channels: 4, context_dim: 128}
model:
  target: ldm.models.diffusion.ddpm.LatentDiffusion
  params:
    parameterization: "%s"  # a comment
    linear_start: .00085
    linear_end: 1.2e-2
    use_ema: False
    unet_config:
      params:
        <<: *shared
        num_head_channels: 64
        channel_mult: [1, 2, 1]
    cond_stage_config: {params: {layer: penultimate}}
"""


def detected(*arguments):
    found = gesso("inspect", *arguments)
    return found["prediction"], found["width"]


def test_case_17_the_option_beats_a_config_which_beats_the_one_beside():
    model = write(original("sd2"))
    Path("model.yaml").write_text(SD2_CONFIG % "v")
    Path("other.yaml").write_text(SD2_CONFIG % "eps")
    assert "SD 2.x, 768x768, v prediction (from model.yaml)" in run("generate", "-m", model, *QUICK).stderr
    assert_paints(model, "sd2/v_prediction")
    assert_paints(model, "sd2/epsilon", "--config", "other.yaml")
    assert_paints(model, "sd2/sample", "--config", "other.yaml", "--prediction", "sample")
    assert detected(model, "--config", "other.yaml") == ("epsilon", 512)


@pytest.mark.parametrize(
    ("answer", "said"), [(0.5, "512x512, epsilon"), (-0.45, "512x512, epsilon"), (-0.55, "768x768, v")]
)
def test_case_17_a_trial_of_the_unet_decides_when_nothing_else_does(answer, said):
    """This UNet gives one number whatever it is asked. The trial's input is 0.5, and its threshold 1 below that."""
    last = original("sd2")[f"{UNET}out.2.weight"]
    model = write(original("sd2") | {f"{UNET}out.2.weight": 0 * last, f"{UNET}out.2.bias": np.full(4, answer, "f")})
    assert detected(model)[0] is None
    for cache in ((), ("--cache-dir", "cache")):
        assert f"{said} prediction (from a trial of its UNet)" in run("generate", "-m", model, *QUICK, *cache).stderr
    assert "trial" not in run("generate", "-m", model, *QUICK, "--cache-dir", "cache", "-v").stderr
    gesso("compile", "-m", model, "-o", "a.gesso")
    assert f"{said} prediction" in gesso("inspect", "a.gesso")["summary"]


def test_a_folders_scheduler_says_what_it_predicts_and_can_be_overruled(folder_of):
    assert detected(folder_of("sd2")) == ("v", 64)
    assert_paints(folder_of("sd2"), "sd2/epsilon", "--prediction", "epsilon")


def test_a_cached_engine_follows_the_config():
    model = write(original("sd2"))
    for stated_as, case in (("v", "v_prediction"), ("eps", "epsilon")):
        Path("model.yaml").write_text(SD2_CONFIG % stated_as)
        assert_paints(model, f"sd2/{case}", "--cache-dir", "cache")


def test_case_18_markers_are_honoured_or_refused():
    assert_paints(write(original("sdxl") | {"v_pred": MARKER}), "sdxl/v_prediction")
    assert_paints("model.safetensors", "sdxl/epsilon", "--prediction", "epsilon")
    found = gesso("inspect", write(original("sdxl") | {"v_pred": MARKER, "ztsnr": MARKER}))
    assert (
        "v prediction (from its v_pred marker), zero terminal SNR" in found["summary"] and not found["unused_tensors"]
    )
    assert "EDM" in refusal("inspect", write(original("sdxl") | {"edm_vpred.sigma_max": np.array(120, "f")}))


def test_the_prediction_in_a_files_metadata():
    assert detected(write(original("sd2"), notes={"modelspec.prediction_type": "v"})) == ("v", 768)


def test_a_config_gives_the_heads_the_schedule_and_the_clip_skip(file_of):
    Path("a.yaml").write_text(
        "model: {params: {linear_end: 0.02, timesteps: 500, scale_factor: 0.5, unet_config: {params: {num_heads: 4}},"
        " cond_stage_config: {params: {layer: hidden, layer_idx: -2}}}}"
    )
    gesso("convert", "-m", file_of("tiny"), "--config", "a.yaml", "--to", "diffusers", "-o", "out")
    unet, vae, text = (json.loads(Path(f"out/{c}/config.json").read_text()) for c in ("unet", "vae", "text_encoder"))
    scheduler = json.loads(Path("out/scheduler/scheduler_config.json").read_text())
    assert (unet["attention_head_dim"], vae["scaling_factor"], text["num_hidden_layers"]) == (4, 0.5, 2)
    assert (scheduler["beta_end"], scheduler["num_train_timesteps"]) == (0.02, 500)


def test_another_models_config_is_refused_if_given_and_passed_over_if_found():
    model = write(original("tiny"))
    Path("model.yaml").write_text(SD2_CONFIG % "v")
    assert "its context_dim is 128, but model.safetensors has 64" in refusal(
        "inspect", model, "--config", "model.yaml", status=USAGE
    )
    assert "it is not used" in run("inspect", model).stderr
    assert_paints(model, "tiny")


def test_in_channels_overrules_a_config(file_of):
    Path("a.yaml").write_text("model: {params: {unet_config: {params: {in_channels: 4}}}}")
    assert "in_channels is 4" in refusal("inspect", file_of("inpainting"), "--config", "a.yaml", status=USAGE)
    assert_parts_agree(file_of("inpainting"), "inpainting", "--config", "a.yaml", "--in-channels", 9)
    assert "conv_in.weight is 64x9x3x3" in refusal("inspect", file_of("inpainting"), "--in-channels", 4)


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"model:\n  params: [1,\n}", "not valid YAML at line 3"),
        (b"a: *nothing", "an alias has no anchor"),
        (b"[" * 100, "over 64 deep"),
        (b"just: text", "not a Stable Diffusion config"),
        (b"# nothing", "not a Stable Diffusion config"),
        (b"<html>", "a saved web page"),
        (b"model: {params: {parameterization: w, unet_config: {params: {}}}}", "parameterization"),
    ],
)
def test_a_config_that_cannot_be_read(file_of, content, words):
    Path("a.yaml").write_bytes(content)
    message = refusal("inspect", file_of("tiny"), "--config", "a.yaml")
    assert "a.yaml" in message and words in message


def test_a_config_as_notepad_saves_it(file_of):
    Path("a.yaml").write_bytes((SD2_CONFIG % "v").replace("\n", "\r\n").encode("utf-16"))
    assert detected(file_of("sd2"), "--config", "a.yaml") == ("v", 768)


def test_the_native_size(file_of, folder_of):
    assert detected(file_of("sd2"), "--prediction", "v", "--native-size", 512) == ("v", 512)
    assert (
        gesso("generate", "-m", folder_of("tiny"), "-p", "a", "--steps", 1, "--native-size", 24)["pictures"][0]["width"]
        == 24
    )
    assert "multiple of 8" in refusal("inspect", file_of("tiny"), "--native-size", 500, status=USAGE)


def test_the_family_can_be_stated_and_must_fit(file_of):
    """This SD 2 has transformers' names and convolutions around its transformers, so nothing gives it away."""
    tensors = {
        name: t[..., None, None] if ".proj_" in name and t.ndim == 2 else t
        for name, t in without(original("sd2"), "cond").items()
    }
    text = original_names.with_last_layer(weights("sd2", "text_encoder"), 3)
    model = write(tensors | original_names.prefixed("cond_stage_model.transformer.", text))
    assert gesso("inspect", model)["family"] == "sd1"
    gesso("compile", "-m", model, "--family", "sd2", "--prediction", "v", "-o", "a.gesso")
    assert gesso("inspect", "a.gesso")["family"] == "sd2"
    assert_paints("a.gesso", "sd2")
    assert "takes the inputs of sd1" in refusal("inspect", file_of("tiny"), "--family", "sdxl", status=USAGE)
    assert "sdxl-turbo" in refusal("inspect", file_of("tiny"), "--family", "sd9", status=USAGE)
