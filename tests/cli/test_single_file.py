"""Single files as people have them: their dialects, their leftovers, and what they lack."""

import zlib
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from tests.cli.families import (
    EXPECTED,
    PICTURE,
    RECIPES,
    UNET,
    VAE,
    assert_paints,
    assert_parts_agree,
    only,
    original,
    renamed,
    weights,
    without,
    write,
)
from tests.cli.support import QUICK, USAGE, refusal, run
from tools import original_names
from tools.program import final_latents, gesso

TEXT = "cond_stage_model.transformer."
VAE_PARTS = ("vae_encoder", "vae_decoder")
SPELLINGS = {
    "original": ("norm", "q", "k", "v", "proj_out"),
    "old": ("group_norm", "query", "key", "value", "proj_attn"),
    "new": ("group_norm", "to_q", "to_k", "to_v", "to_out.0"),
}


def test_what_was_detected_is_said(file_of):
    said = run("generate", "-m", file_of("sdxl"), *QUICK).stderr
    assert "sdxl.safetensors: SDXL, 1024x1024, epsilon prediction\n" in said and "warning" not in said


def test_case_10_a_text_encoder_without_text_model():
    assert_paints(write(renamed(original("tiny"), {r"text_model\.": ""})), "tiny")


def test_case_11_ema_weights_are_used_only_on_request():
    other = only(original_names.single_file(RECIPES["tiny"], salt="plain"), UNET)
    averaged = {
        f"model_ema.diffusion_model{name.replace('.', '')}": t for name, t in only(original("tiny"), UNET).items()
    }
    both = write(original("tiny") | original_names.prefixed(UNET, other) | averaged)
    assert gesso("inspect", both)["has_ema"] and gesso("inspect", both)["unused_tensors"] == 0
    plain = write(original("tiny") | original_names.prefixed(UNET, other), "plain.safetensors")
    for cache in ((), ("--cache-dir", "cache")):
        assert_paints(both, "tiny", "--ema", *cache)
        assert final_latents(both, *PICTURE, *cache).tobytes() == final_latents(plain, *PICTURE).tobytes()
    del averaged["model_ema.diffusion_modelout2bias"]
    assert "EMA weights lack out.2.bias" in refusal("inspect", write(original("tiny") | averaged), "--ema")


def test_case_11_two_scalars_are_not_ema_weights():
    pruned = write(
        original("tiny") | {"model_ema.decay": np.array(0.9999, "f"), "model_ema.num_updates": np.array(9, "i")}
    )
    assert not gesso("inspect", pruned)["has_ema"]
    assert "no second set of EMA weights" in run("inspect", pruned, "--ema").stderr
    assert_paints(pruned, "tiny", "--ema")


@pytest.mark.parametrize("spelling", SPELLINGS)
@pytest.mark.parametrize("layout", ["original", "new"])
def test_case_12_every_spelling_of_the_vaes_attention_in_either_layout(layout, spelling):
    tensors = only(original("sd1"), VAE) if layout == "original" else weights("sd1", "vae")
    pairs = zip(SPELLINGS[layout], SPELLINGS[spelling], strict=True)
    tensors = renamed(tensors, {rf"(attn_1|attentions\.0)\.{old}\.": rf"\1.{new}." for old, new in pairs})
    tensors = {name: t.reshape(-1, 1, 1) if "att" in name and t.ndim == 1 else t for name, t in tensors.items()}
    assert_parts_agree(write(tensors), "sd1", parts=VAE_PARTS)


def test_case_13_the_projections_name_tells_which_way_round_it_is():
    name = "conditioner.embedders.1.model.text_projection"
    assert_paints(write(without(original("sdxl"), name) | {f"{name}.weight": original("sdxl")[name].T}), "sdxl")
    assert "text_projection.weight is missing" in refusal("inspect", write(without(original("vega"), name)))


def test_case_13_sd2_has_no_use_for_a_projection():
    spare = {
        "cond_stage_model.model.text_projection": np.ones((128, 128), "f"),
        "cond_stage_model.model.logit_scale": np.array(4.6, "f"),
    }
    assert gesso("inspect", write(original("sd2") | spare))["unused_tensors"] == 0
    assert_paints("model.safetensors", "sd2", "--prediction", "v")


def test_sd2_under_sgms_names_as_sd_turbo_has_them():
    assert_paints(
        write(renamed(original("sd2"), {"cond_stage_model": "conditioner.embedders.0"})), "sd2", "--prediction", "v"
    )


@pytest.mark.parametrize(
    ("absent", "words", "flags"),
    [
        ((VAE,), "has no vae_decoder, so it cannot make pictures; add one with --vae", ["--vae"]),
        ((TEXT,), "has no text_encoder, so it cannot make pictures; add one with --text-encoder", ["--text-encoder"]),
        ((VAE, TEXT), "--text-encoder and --vae", ["--vae", "--text-encoder"]),
    ],
)
def test_case_14_an_absent_part_gets_one_message_with_its_cure(file_of, absent, words, flags):
    lacking = write(without(original("tiny"), *absent))
    assert words in refusal("generate", "-m", lacking, *QUICK)
    assert_paints(lacking, "tiny", *(f"{flag}={file_of('tiny')}" for flag in flags))


def test_case_14_a_bare_unet_under_diffusers_names_as_lightning_comes(folder_of):
    bare = write(weights("vega", "unet"))
    assert "text_encoder, text_encoder_2, vae_decoder" in refusal("generate", "-m", bare, *QUICK)
    assert_paints(bare, "vega", "--text-encoder", folder_of("vega"), "--vae", folder_of("vega"))


@pytest.mark.parametrize("prefix", ["", VAE])
def test_case_15_a_stand_alone_vae_with_what_training_left(prefix):
    leftovers = dict.fromkeys(("loss.logvar", "loss.discriminator.main.0.weight", "model_ema.decay"), np.ones(1, "f"))
    vae = write(original_names.prefixed(prefix, only(original("sd1"), VAE) | leftovers), "vae.pt")
    found = gesso("inspect", vae)
    assert (found["kind"], found["family"], found["unused_tensors"]) == ("vae", None, 0)
    assert_parts_agree(vae, "sd1", parts=VAE_PARTS)
    assert "give -m a checkpoint, and this to --vae" in refusal("generate", "-m", vae, *QUICK)


def test_a_vae_file_takes_the_scale_of_the_model_that_it_serves(folder_of):
    vae = write(only(original("sdxl"), VAE), "vae.safetensors")
    lacking = write(without(original("sdxl"), VAE))
    for model in (lacking, folder_of("sdxl")):
        gesso("generate", "-m", model, "--vae", vae, *PICTURE, "-o", "a.png")
        assert np.abs(np.asarray(Image.open("a.png")).astype(int) - EXPECTED["sdxl/pixels"]).max() <= 1


def zeros(**shapes):
    return {name.replace("__", "."): np.zeros(shape, "f") for name, shape in shapes.items()}


@pytest.mark.parametrize(
    ("tensors", "words"),
    [
        (zeros(lora_unet_mid_block_attn2_to_k__lora_down__weight=(4, 768)), "a LoRA for SD 1.x"),
        (zeros(unet__mid_block__attn2__to_k__lora_A__weight=(4, 2048)), "a LoRA for SDXL"),
        (zeros(emb_params=(2, 1024)), "embedding for SD 2.x"),
        (zeros(clip_l=(2, 768), clip_g=(2, 1280)), "embedding for SDXL"),
        ({"<cat-toy>": np.zeros(768, "f")}, "embedding for SD 1.x"),
        (zeros(double_blocks__0__weight=(1,), vae__decoder__conv_in__weight=(1,)), "a FLUX model"),
        (zeros(model__diffusion_model__out__2__scale_weight=(1,)), "scaled fp8"),
        (zeros(fc__weight=(2, 2), fc__bias=(2,)), "no UNet, text encoder or VAE"),
    ],
)
def test_case_16_what_is_not_a_model_is_told_what_it_is(tensors, words):
    message = refusal("generate", "-m", write(tensors), *QUICK)
    assert words in message and ("give -m the checkpoint" in message or "gesso runs Stable Diffusion" in message)
    assert words in gesso("inspect", "model.safetensors")["title"]


def test_unknown_tensors_are_counted_and_do_no_harm():
    extra = write(original("tiny") | zeros(mystery=(2,)) | {f"{UNET}input_blocks.1.0.gate": np.zeros(2, "f")})
    assert "no use for 2 of its tensors, such as mystery" in run("inspect", extra).stderr
    assert_paints(extra, "tiny")


@pytest.mark.parametrize(
    "lost",
    [
        f"{UNET}input_blocks.1.",
        f"{UNET}output_blocks",
        f"{UNET}out.",
        f"{UNET}input_blocks.0",
        f"{VAE}decoder.up",
        f"{TEXT}text_model.encoder",
    ],
)
def test_a_file_that_lost_some_weights_gets_one_message(lost):
    assert "model.safetensors" in refusal("generate", "-m", write(without(original("tiny"), lost)), *QUICK)


def test_inspect_of_a_picture_and_an_array(file_of):
    made = gesso(
        "generate", "-m", file_of("tiny"), *QUICK, "-W", 24, "-p", "家 é", "-o", "a.png", "--save-latents", "a.npy"
    )
    found = gesso("inspect", "a.png")
    assert (found["kind"], found["shape"]) == ("picture", [16, 24])
    assert found["parameters"] == made["pictures"][0]["parameters"] == Image.open("a.png").info["parameters"]
    assert "a generated picture (PNG), 24x16\n家 é\nSteps: 1" in run("inspect", "a.png").stdout
    assert "a NumPy array (npy), fp32 1x4x2x3" in run("inspect", "a.npy").stdout
    Image.new("L", (3, 2)).save("plain.png")
    assert gesso("inspect", "plain.png")["parameters"] is None
    pixels, rest = Path("plain.png").read_bytes()[:-12], Path("plain.png").read_bytes()[-12:]
    note = b"tEXtparameters\0caf\xe9"
    chunk = (len(note) - 4).to_bytes(4, "big") + note + zlib.crc32(note).to_bytes(4, "big")
    Path("late.png").write_bytes(pixels + chunk + rest)
    assert gesso("inspect", "late.png")["parameters"] == "café"
    Path("cut.png").write_bytes(Path("a.png").read_bytes()[:60])
    assert "cut off" in refusal("inspect", "cut.png")


def test_a_vae_is_not_taken_from_a_file_that_has_none(file_of):
    unet = write(only(original("tiny"), "model."))
    assert "holds no VAE" in refusal("inspect", file_of("tiny"), "--vae", unet, status=USAGE)
