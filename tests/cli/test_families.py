"""Every family agrees with diffusers, from a folder, a single file and an engine."""

import re
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from tests.cli.families import (
    EXPECTED,
    PAINTERS,
    PICTURE,
    RECIPES,
    UNET,
    VAE,
    assert_is_the_family,
    assert_paints,
    assert_parts_agree,
    original,
    stated,
    weights,
    without,
    write,
)
from tests.cli.support import QUICK, USAGE, assert_agrees, refusal, run
from tools import original_names, seeded
from tools.cases import EXCLAIMED_PICTURE, FAMILY_PICTURE, LONG_PICTURE
from tools.program import final_latents, gesso

FAMILY_OF = {"sd2": "sd2", "refiner": "sdxl-refiner", "upscaler": "x4-upscaler"} | dict.fromkeys(
    ("sdxl", "ssd", "vega"), "sdxl"
)


@pytest.mark.parametrize("name", RECIPES)
def test_every_network_agrees(folder_of, name):
    assert_parts_agree(folder_of(name), name)


@pytest.mark.parametrize("name", PAINTERS)
def test_text_to_image_agrees(folder_of, name):
    assert_paints(folder_of(name), name)


@pytest.mark.parametrize("name", RECIPES)
def test_a_single_file_is_detected_and_agrees_and_so_does_its_engine(file_of, name):
    """Field cases 20, 21 and 22 among them: the structure comes from the names and shapes alone."""
    gesso("compile", "-m", file_of(name), "-o", "a.gesso", *stated(name))
    for model, flags in ((file_of(name), stated(name)), ("a.gesso", ())):
        found = gesso("inspect", model)
        assert (found["family"], found["unused_tensors"]) == (FAMILY_OF.get(name, "sd1"), 0)
        assert_is_the_family(model, name, *flags)


@pytest.mark.parametrize("name", ["sd1", "sdxl"])
def test_the_pixels_agree_so_the_latents_scale_is_the_familys(file_of, name):
    gesso("generate", "-m", file_of(name), *PICTURE, "-o", "a.png")
    assert np.abs(np.asarray(Image.open("a.png")).astype(int) - EXPECTED[f"{name}/pixels"]).max() <= 1


@pytest.mark.parametrize("name", ["sdxl", "refiner"])
def test_an_empty_negative_prompt_is_zeros_only_where_the_pipeline_says_so(folder_of, file_of, name):
    for model in (folder_of(name), file_of(name)):
        assert_paints(model, f"{name}/no-negative", "-n", "")
    assert_paints(folder_of(name), f"{name}/unguided", "--cfg-scale", 1)


@pytest.mark.parametrize("name", ["sd2", "sdxl"])
def test_case_34_each_encoder_pads_its_own_way_and_reads_a_typed_exclamation_mark(folder_of, file_of, name):
    for model in (folder_of(name), file_of(name)):
        assert_paints(model, f"{name}/exclaimed", "-p", EXCLAIMED_PICTURE.prompt, *stated(name))
    assert_paints(folder_of(name), f"{name}/long", "-p", LONG_PICTURE.prompt)


def test_case_34_the_special_tokens_map_wins(folder_of):
    shutil.copytree(folder_of("sd2"), "sd2")
    seeded.write_json(Path("sd2/tokenizer/tokenizer_config.json"), {"pad_token": "<|endoftext|>"})
    assert_paints("sd2", "sd2")


@pytest.mark.parametrize("name", ["sd2", "sdxl"])
def test_clip_skip_counts_from_the_end_of_the_full_encoder(folder_of, file_of, name):
    for model in (folder_of(name), file_of(name)):
        assert gesso("inspect", model)["clip_skip"] == 2
        assert_paints(model, f"{name}/clip-skip-3", "--clip-skip", 3, *stated(name))


def test_an_sd2_folder_lacks_the_layer_for_a_clip_skip_of_1(folder_of, file_of):
    assert "2 to 4; its files lack" in refusal("inspect", folder_of("sd2"), "--clip-skip", 1, status=USAGE)
    assert gesso("inspect", file_of("sd2"), "--clip-skip", 1)["clip_skip"] == 1


def test_a_refiner_whose_encoder_is_not_numbered(folder_of):
    shutil.copytree(folder_of("refiner"), "refiner")
    for name in ("text_encoder", "tokenizer"):
        Path(f"refiner/{name}_2").rename(f"refiner/{name}")
    assert_paints("refiner", "refiner")


@pytest.mark.parametrize("name", ["sdxl", "lcm"])
def test_embeddings_and_the_texts_keys_and_values_are_hoisted(folder_of, name):
    done = run("generate", "-m", folder_of(name), *PICTURE, "--dump-ir", "ir", "--pass-stats")
    assert re.search(r"unet +hoist +[1-9]\d+ rewrites", done.stderr)
    layers = [line for line in next(Path("ir").glob("unet.*-hoist.ir")).read_text().splitlines() if "= linear" in line]
    fixed = [line for line in layers if re.search(r"_embedding|time_emb_proj|attn2\.to_[kv]", line)]
    assert len(fixed) > 10 and fixed == [line for line in layers if "hoisted" in line]


@pytest.mark.parametrize(("name", "words"), [("inpainting", "a picture and a mask"), ("upscaler", "a small picture")])
def test_a_model_that_needs_a_picture_says_so(file_of, name, words):
    assert words in refusal("generate", "-m", file_of(name), *QUICK, "-q")


def settings(model, *flags):
    made = gesso("generate", "-m", model, "-p", "a house", "-W", 16, "-H", 16, *flags)["pictures"][0]
    return re.search(r"Steps: (\d+),.* CFG scale: ([\d.]+)", made["parameters"]).groups()


def test_case_19_a_preset_brings_few_steps_and_no_guidance(file_of):
    assert settings(file_of("sdxl"), "--steps", 2) == ("2", "7.0")
    assert settings(file_of("sdxl"), "--family", "sdxl-turbo") == ("4", "1.0")
    assert settings(file_of("sdxl"), "--family", "sdxl-turbo", "--steps", 1, "--cfg-scale", 2) == ("1", "2.0")
    assert settings(file_of("sdxl"), "--family", "sdxl-lightning", "--prediction", "sample") == ("1", "1.0")
    assert_paints(file_of("sdxl"), "sdxl/sample", "--family", "sdxl-lightning", "--prediction", "sample")
    gesso("compile", "-m", file_of("sd2"), "--family", "sd-turbo", "-o", "a.gesso")
    assert settings("a.gesso") == ("4", "1.0")


def test_case_19_turbo_is_known_by_its_metadata_or_its_scheduler_and_suspected_by_its_name(
    folder_of, file_of, edit_json
):
    marked = write(original("sdxl"), notes={"modelspec.architecture": "stable-diffusion-xl-turbo-v1"})
    assert gesso("inspect", marked)["width"] == 512 and settings(marked) == ("4", "1.0")
    folder = shutil.copytree(folder_of("sdxl"), Path("folder"))
    edit_json(
        folder / "scheduler/scheduler_config.json", _class_name="EulerDiscreteScheduler", timestep_spacing="trailing"
    )
    assert settings(folder) == ("4", "1.0")
    Path("dreamyTurbo.safetensors").symlink_to(file_of("sdxl"))
    assert "--family sdxl-turbo" in run("generate", "-m", "dreamyTurbo.safetensors", *QUICK).stderr


def test_case_19_few_steps_that_start_late_get_a_warning(folder_of):
    late = replace(FAMILY_PICTURE, steps=1, sampler="euler", schedule="linspace")
    assert "trailing" in run("generate", "-m", folder_of("tiny"), *late.flags()).stderr
    assert "trailing" not in run("generate", "-m", folder_of("tiny"), *PICTURE).stderr


def test_case_20_a_pruned_unet_that_keeps_its_teachers_block_numbers():
    gapped = original_names.unet(weights("tiny", "unet"), RECIPES["tiny"]["documents"]["unet/config.json"], stride=3)
    assert_paints(write(without(original("tiny"), UNET) | original_names.prefixed(UNET, gapped)), "tiny")


def test_case_21_the_weights_and_not_the_sampler_decide_on_the_guidance_input(file_of):
    def inputs(*arguments):
        return [port["name"] for port in gesso("inspect", *arguments, "--part", "unet")["parts"][0]["inputs"]]

    assert "timestep_cond" in inputs(file_of("lcm")) and settings(file_of("lcm")) == ("4", "7.0")
    fused_lora = (file_of("tiny"), "--family", "lcm")
    assert "timestep_cond" not in inputs(*fused_lora) and settings(*fused_lora) == ("4", "1.0")


def test_case_22_the_upscaler_refuses_another_vae_and_others_refuse_its(file_of):
    assert "enlarges latents 8 times" in refusal("inspect", file_of("upscaler"), "--vae", file_of("sd1"), status=USAGE)
    lacking = write(without(original("sd1"), VAE))
    assert "enlarges latents 4 times" in refusal("inspect", lacking, "--vae", file_of("upscaler"), status=USAGE)


def test_case_23_sdxls_vae_passes_fp16s_range_unharmed():
    """A norm follows the layer that is enlarged, so the picture stays the same. Its weights still fit fp16."""
    tensors, layer = dict(original("sdxl")), f"{VAE}decoder.mid.block_1.conv1"
    for name in ("weight", "bias"):
        tensors[f"{layer}.{name}"] = tensors[f"{layer}.{name}"].astype(np.float32) * 2**18
    gesso("generate", "-m", write(tensors), *PICTURE, "-o", "a.png")
    assert np.abs(np.asarray(Image.open("a.png")).astype(int) - EXPECTED["sdxl/pixels"]).max() <= 1


def test_case_24_attention_scores_past_fp16s_range_need_no_flag():
    """Queries are 2**16 times larger and keys 2**8, and then the other way round. The scores are the same."""
    results = []
    for query, key in ((2**16, 2**8), (2**8, 2**16)):
        tensors = dict(original("sd2"))
        for name, scale in (("to_q", query), ("to_k", key)):
            name = f"{UNET}middle_block.1.transformer_blocks.0.attn1.{name}.weight"
            tensors[name] = tensors[name].astype(np.float32) * scale
        results.append(final_latents(write(tensors), *PICTURE, "--prediction", "v"))
    assert np.isfinite(results[0]).all()
    assert_agrees(*results)
