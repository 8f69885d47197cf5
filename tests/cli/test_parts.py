"""A model that is taken apart, into engines or files, and put together again."""

import os
import resource
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from tests.cli import families
from tests.cli.families import assert_paints, only, original, write
from tests.cli.support import QUICK, USAGE, limited, refusal, run
from tools.program import gesso

FIRST = "conditioner.embedders.0.transformer."


@pytest.mark.parametrize("name", ["sd2", "sdxl"])
def test_a_folder_with_an_engine_for_each_part(folder_of, name):
    for part in gesso("inspect", folder_of(name))["parts"]:
        gesso("compile", "-m", folder_of(name), "--part", part["name"], "-o", f"parts/{part['name']}")
    Path("parts/notes.txt").write_text("Not an engine")
    assert_paints("parts", name)
    gesso("compile", "-m", "parts", "-o", "whole.gesso")
    assert_paints("whole.gesso", name)
    shutil.copy("parts/unet", "parts/copy")
    assert "holds a unet too" in refusal("generate", "-m", "parts", *QUICK)


def test_a_unets_engine_remembers_what_it_predicts(file_of, folder_of):
    gesso("compile", "-m", file_of("sd2"), "--part", "unet", "--prediction", "v", "-o", "unet.gesso")
    assert_paints("unet.gesso", "sd2", "--vae", folder_of("sd2"), "--text-encoder", folder_of("sd2"))


def test_an_sd2_unet_without_its_scheduler_is_tried(folder_of):
    rest = ("--vae", folder_of("sd2"), "--text-encoder", folder_of("sd2"))
    assert "from a trial" in run("generate", "-m", folder_of("sd2") / "unet", *rest, *QUICK).stderr


def test_an_sd2_unet_that_gives_more_channels_than_it_takes_is_not_tried(folder_of, edit_json):
    unet = shutil.copytree(folder_of("sd2") / "unet", Path("unet"))
    edit_json(unet / "config.json", in_channels=4.0, out_channels=512.0)
    tensors = families.weights("sd2", "unet")
    tensors |= {name: tensors[name].repeat(128, 0) for name in ("conv_out.weight", "conv_out.bias")}
    write(tensors, unet / "diffusion_pytorch_model.safetensors")
    done = run("compile", "-m", unet, "-o", "a.gesso", "-v")
    assert done.returncode == 0 and "trial" not in done.stderr


def test_the_engine_of_a_vae_file_takes_the_models_latent_scale(file_of):
    gesso("compile", "-m", write(only(original("sdxl"), families.VAE)), "-o", "vae.gesso")
    gesso("generate", "-m", file_of("sdxl"), *QUICK, "-o", "own.png")
    done = run("generate", "-m", file_of("sdxl"), "--vae", "vae.gesso", *QUICK, "-o", "other.png")
    assert "warning" not in done.stderr
    assert np.array_equal(Image.open("own.png"), Image.open("other.png"))


def test_sdxls_text_encoders_come_from_a_file_each(file_of, folder_of):
    first = ("--text-encoder", write(only(original("sdxl"), FIRST), "clip_l"))
    assert_paints(file_of("sdxl"), "sdxl", *first)
    bare = shutil.copytree(folder_of("sdxl"), "bare", ignore=shutil.ignore_patterns("text_encoder*"))
    assert_paints(bare, "sdxl", *first, "--text-encoder-2", folder_of("sdxl") / "text_encoder_2")
    assert "no second text encoder" in refusal("inspect", bare, "--text-encoder-2", "clip_l", status=USAGE)


def test_damage_in_a_layer_that_sdxl_never_uses():
    last = max(int(name.split(".")[3]) for name in only(original("sdxl"), FIRST) if ".layers." in name)
    for layer, usable in ((last, True), (last - 1, False)):
        name = f"{FIRST}text_model.encoder.layers.{layer}.mlp.fc1.weight"
        damaged = write(original("sdxl") | {name: np.full_like(original("sdxl")[name], np.nan)})
        assert (run("compile", "-m", damaged, "-o", "a.gesso").returncode == 0) == usable
    assert_paints("a.gesso", "sdxl")


def test_a_clip_l_without_its_last_layer_counts_from_the_full_one():
    layer = only(original("sdxl"), f"{FIRST}text_model.encoder.layers.0.")
    rest = families.without(only(original("sdxl"), FIRST), "text_model.encoder.")
    tensors = rest | {f"text_model.encoder.layers.{i}.{name}": t for i in range(11) for name, t in layer.items()}
    width = layer["layer_norm1.weight"].size
    wide = {name: np.zeros([768 if n == width else n for n in t.shape], t.dtype) for name, t in tensors.items()}
    described = gesso("inspect", write(wide), "--weights")
    assert described["clip_skip"] == 2
    assert any(".layers.10." in weight["name"] for weight in described["parts"][0]["weights"])


def test_a_cached_engine_still_names_the_vae(toy, toy_engine):
    flags = ("--vae", toy / "vae", "--cache-dir", "cache")
    assert "VAE: vae," in gesso("generate", "-m", toy_engine, *flags, *QUICK)["pictures"][0]["parameters"]


@pytest.mark.parametrize("command", [("compile",), ("convert", "--to", "safetensors")])
def test_a_models_own_file_is_never_replaced(file_of, own_toy, toy_engine, command):
    unet = next(own_toy.glob("unet/*.safetensors"))
    checkpoint, engine = Path(shutil.copy(file_of("sd1"), "mine")), Path(shutil.copy(toy_engine, "engine"))
    part = ("--part", "unet") * (command == ("compile",))
    for model, file, flags in ((checkpoint, checkpoint, ()), (own_toy, unet, ()), (engine, engine, part)):
        before = file.read_bytes()
        assert "would be lost" in refusal(*command, "-m", model, *flags, "-o", file, "-q", status=USAGE)
        assert file.read_bytes() == before


def test_other_kinds_of_pipeline_are_refused(own_toy, edit_json):
    edit_json(own_toy / "scheduler/scheduler_config.json", _class_name="EDMEulerScheduler")
    assert "EDMEulerScheduler" in refusal("generate", "-m", own_toy, *QUICK)
    transformer = ["diffusers", "SD3Transformer2DModel"]
    edit_json(own_toy / "model_index.json", _class_name="StableDiffusion3Pipeline", transformer=transformer)
    assert "StableDiffusion3Pipeline" in refusal("inspect", own_toy)


def test_a_profile_too_big_for_this_machine_is_inspected_but_not_run(toy):
    small = limited(resource.RLIMIT_AS, 1 << 30) | {"env": os.environ | {"XDG_CACHE_HOME": str(Path("c").absolute())}}
    flags = ("--part", "vae_decoder", "--image-size", 4096, "--max-batch-size", 4, "-t", 1)
    assert "not tuned here" in run("compile", "-m", toy, *flags, "-o", "a.gesso", **small).stderr
    assert run("inspect", "a.gesso", "--layers", **small).returncode == 0
    assert "profile needs" in refusal("bench", "-m", "a.gesso", "-t", 1, "-q", **small)
