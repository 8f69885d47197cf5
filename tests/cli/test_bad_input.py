"""Each mistake gets one line that names its cause, before the slow work, and harms nothing."""

import os
import resource
from pathlib import Path

import numpy as np
import pytest

from tests.cli.support import INPUTS, QUICK, USAGE, limited, refusal, run, toy_weights
from tools import seeded
from tools.program import input_flags

UNET = "unet/diffusion_pytorch_model.safetensors"
LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:" + b"0" * 64 + b"\nsize 3438167540\n"


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (("-W", 500), "use 496 or 504"),
        (("-H", 3), "use 8"),
        (("-W", 8200), "8192"),
        (("-W", "wide"), "--width"),
        (("--steps", 1001), "1 to 1000"),
        (("--steps", 0), "--steps"),
        (("--cfg-scale", "7,5"), "--cfg-scale"),
        (("-b", 10001), "10000"),
        (("-p", "x" * 65537), "64 KiB"),
        (("--sampler", "fast"), "euler"),
        (("--schedule", "quick"), "karras"),
        (("--rng", "gpu"), "cuda or cpu"),
        (("--clip-skip", 4), "1 to 3"),
        (("--isa", "mmx"), "portable"),
        (("--disable-pass", "all"), "hoist"),
        (("--colour",), "--colour"),
        (("-steps", 3), "no flag -steps; write --steps"),
        (("--cfg_scale=3",), "no flag --cfg_scale; write --cfg-scale"),
        (("--json=true",), "--json takes no value"),
        (("--sampl",), "no flag --sampl"),
        (("--sampler",), "--sampler needs a value"),
        (("-n",), "-n needs a value"),
        (("-o", "a.bmp"), ".png"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_wrong_usage(toy, flags, words):
    assert words in refusal("generate", "-m", toy, *QUICK, *flags, status=USAGE)
    assert not os.listdir()


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (("-p", "a house"), "a command comes before the flags"),
        (("help", "paint"), "no command 'paint'"),
        (("compile", "demo"), "the usage is 'gesso compile -m MODEL"),
        (("bench", "-m", "demo", "--runs", 1000), "--warmup and --runs come to at most 1000"),
        (("bench", "-m", "demo", "--warmup", -1), "--warmup goes from 0"),
    ],
)
def test_wrong_usage_of_a_command(arguments, words):
    assert words in refusal(*arguments, status=USAGE)


def test_a_missing_model():
    assert "./nothing: there is no such file" in refusal("generate", "-m", "./nothing", *QUICK)
    assert "model_index.json" in refusal("generate", "-m", ".", *QUICK)


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (LFS_POINTER, "of 3.44 GB, was never fetched"),
        (b"\n<!DOCTYPE html><title>Sign in</title>", "a saved web page"),
        (b"", "empty"),
        (b"\x89PNG\r\n\x1a\n", "a picture"),
    ],
)
def test_case_1_a_file_that_is_not_weights(own_toy, content, words):
    (own_toy / UNET).write_bytes(content)
    for model in (own_toy, own_toy / UNET):
        message = refusal("generate", "-m", model, *QUICK)
        assert words in message and UNET in message


def test_a_cut_off_file_says_how_much_is_there_and_needed(own_toy):
    size = (own_toy / UNET).stat().st_size
    os.truncate(own_toy / UNET, size - 1)
    assert f"cut off: it has {size - 1} bytes, but needs {size}" in refusal("generate", "-m", own_toy, *QUICK)
    os.truncate(own_toy / UNET, 100)
    assert "cut off" in refusal("generate", "-m", own_toy, *QUICK)


def test_missing_and_misshapen_weights(own_toy):
    weights = toy_weights("unet")
    seeded.write_safetensors(own_toy / UNET, weights | {"conv_out.bias": np.zeros(5, np.float16)})
    assert "conv_out.bias is 5, but the network needs 4" in refusal("generate", "-m", own_toy, *QUICK)
    del weights["conv_out.bias"]
    seeded.write_safetensors(own_toy / UNET, weights)
    assert "conv_out.bias is missing" in refusal("generate", "-m", own_toy, *QUICK)
    (own_toy / UNET).unlink()
    assert "unet" in refusal("generate", "-m", own_toy, *QUICK)


@pytest.mark.parametrize(
    "change", [{"norm_num_groups": 0}, {"block_out_channels": "many"}, {"act_fn": "mish"}, {"layers_per_block": 10**9}]
)
def test_a_config_that_cannot_be_followed(own_toy, edit_json, change):
    edit_json(own_toy / "unet/config.json", **change)
    message = refusal("generate", "-m", own_toy, *QUICK)
    assert "unet/config.json" in message and next(iter(change)) in message


def test_a_config_that_is_not_json(own_toy):
    (own_toy / "vae/config.json").write_text('{\n"a": 1,\n}')
    message = refusal("generate", "-m", own_toy, *QUICK)
    assert "vae/config.json" in message and "line 3" in message


def test_a_nan_is_an_error_and_never_a_black_picture(own_toy):
    weights = toy_weights("vae")
    weights["decoder.conv_out.bias"][1] = np.nan
    seeded.write_safetensors(own_toy / "vae/diffusion_pytorch_model.safetensors", weights)
    assert "NaN" in refusal("generate", "-m", own_toy, *QUICK, "-q", "-o", "a.png")
    assert not Path("a.png").exists()


def test_activations_past_fp16s_range_are_no_trouble(own_toy):
    """A norm follows, so enlarging this layer a millionfold and more changes nothing."""
    results = []
    for scale in (2**10, 2**20):
        weights = {name: w.astype(np.float32) for name, w in toy_weights("vae").items()}
        for name in ("weight", "bias"):
            weights[f"decoder.mid_block.resnets.0.conv1.{name}"] *= scale
        seeded.write_safetensors(own_toy / "vae/diffusion_pytorch_model.safetensors", weights)
        flags = ("--part", "vae_decoder", *input_flags(Path("in"), INPUTS["vae_decoder"]), "-o", "out")
        assert run("run", "-m", own_toy, *flags, "--precision", "fp32").returncode == 0
        results.append(np.load("out/sample.npy"))
    assert seeded.relative_error(*results) < seeded.AGREEMENT
    assert "--precision fp32" in refusal("run", "-m", own_toy, *flags)


def test_an_unwritable_output_is_found_before_the_model_is_opened():
    Path("file").touch()
    assert "file/a.png" in refusal("generate", "-m", "./nothing", *QUICK, "-o", "file/a.png")


def test_a_job_too_big_for_memory(toy):
    big = ("-W", 8192, "-H", 8192)
    assert "of memory" in refusal("generate", "-m", toy, *QUICK, *big, **limited(resource.RLIMIT_AS, 1 << 30))


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"timestep": None}, "needs the input timestep"),
        ({"latents": np.zeros(1)}, "no input 'latents'; it takes sample"),
        ({"sample": np.zeros((2, 5, 8, 8))}, "sample is 2x5x8x8, but must be [batch, 4, height, width]"),
        ({"sample": np.zeros((3, 4, 8, 8))}, "batch"),
        ({"sample": np.zeros((2, 4, 0, 8))}, "sample"),
    ],
)
def test_wrong_inputs_of_a_network(toy, tmp_path, change, words):
    inputs = {name: value for name, value in (INPUTS["unet"] | change).items() if value is not None}
    assert words in refusal("run", "-m", toy, "--part", "unet", *input_flags(tmp_path, inputs), "-o", ".", status=USAGE)


@pytest.mark.parametrize(("token", "words"), [(49408, "outside 0 to 49407"), (2**32 + 5, "beyond 32 bits")])
def test_a_token_outside_the_vocabulary(toy, tmp_path, token, words):
    flags = input_flags(tmp_path, {"input_ids": np.full((1, 77), token)})
    assert words in refusal("run", "-m", toy, "--part", "text_encoder", *flags, "-o", ".", status=USAGE)
