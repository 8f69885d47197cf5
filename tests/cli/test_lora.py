"""LoRAs: field cases 26 and 27."""

import json
import re
from pathlib import Path

import numpy as np
import pytest

from tests.cli.addons import EXPECTED, SMALL, assert_gives, lora, lora_tensors
from tests.cli.families import read, renamed, write
from tests.cli.support import QUICK, USAGE, assert_agrees, refusal, run
from tools import layouts
from tools.program import final_latents, gesso
from tools.seeded import relative_error
from tools.setting_cases import LORA_NOTES, LORAS
from tools.setting_cases import SMALL as PICTURE


@pytest.mark.parametrize("name", LORAS)
def test_every_dialect_and_kind_agrees_with_its_reference(folder_of, name):
    family, strengths = LORAS[name]
    assert_gives(f"lora/{name}", folder_of(family), *(f"--lora={lora(f)}:{s}" for f, s in strengths.items()))
    assert relative_error(final_latents(folder_of(family), *SMALL), EXPECTED[f"lora/{name}"]) > 0.01


@pytest.mark.parametrize("name", ["locon", "loha-dora"])
def test_each_instruction_set_and_precision_and_any_threads(folder_of, instruction_sets, name):
    family, strengths = LORAS[name]
    flags = (folder_of(family), f"--lora={lora(name)}:{strengths[name]}")
    for isa in instruction_sets:
        assert_gives(f"lora/{name}", *flags, "--isa", isa)
        assert relative_error(final_latents(*flags, *SMALL, "--isa", isa), EXPECTED[f"lora/{name}"]) < 5e-3
    assert np.array_equal(*(final_latents(*flags, *SMALL, "-t", threads) for threads in (1, 5)))


def test_on_a_single_file_an_engine_and_a_cached_engine_and_baked_in(file_of):
    model, chosen, exact = file_of("sdxl"), f"--lora={lora('sdxl')}:0.7", ("--precision", "fp32")
    gesso("compile", "-m", model, *exact, "-o", "plain.gesso")
    for source in ((model,), ("plain.gesso",), (model, "--cache-dir", "cache")):
        assert_gives("lora/sdxl", *source, chosen)
    assert np.array_equal(
        final_latents(model, *SMALL, *exact, "--cache-dir", "cache"), final_latents(model, *SMALL, *exact)
    )
    gesso("compile", "-m", "plain.gesso", chosen, "-o", "baked.gesso")
    assert np.array_equal(final_latents("baked.gesso", *SMALL), final_latents("plain.gesso", *SMALL, chosen))
    for kind in ("diffusers", "safetensors"):
        gesso("convert", "-m", model, chosen, "--to", kind, "-o", kind)
        assert_gives("lora/sdxl", kind)


@pytest.mark.parametrize(
    "rules",
    [
        {"^lora_": ""},
        {r"^lora_unet_": "lycoris_", r"\.lora_down": ".lora_A.default", r"\.lora_up": ".lora_B.default"},
        {"lora_te_text_model_": "lora_te1_"},
    ],
)
def test_other_spellings_of_the_same_layers(folder_of, rules):
    assert_gives("lora/kohya", folder_of("sd1"), f"--lora={write(renamed(lora_tensors('kohya'), rules))}:0.8")


def test_older_diffusers_files_name_no_part(folder_of):
    assert_gives("lora/older", folder_of("sd1"), "--lora", write(renamed(lora_tensors("older"), {r"^unet\.": ""})))


def test_a_doras_weight_blends_between_the_plain_and_the_changed_layers(folder_of):
    def baked(weight):
        chosen = f"--lora={lora('dora-inputs')}:{weight}"
        gesso("convert", "-m", folder_of("tiny"), chosen, "--to", "diffusers", "-o", weight)
        return np.concatenate([t.ravel() for t in read(f"{weight}/unet/diffusion_pytorch_model.safetensors").values()])

    plain, quarter, whole = map(baked, (0, 0.25, 1))
    assert_agrees(quarter - plain, (whole - plain) / 4)


def test_a_folder_that_peft_saved(folder_of):
    write(renamed(lora_tensors("peft"), {r"^unet\.": "base_model.model."}), "adapter/adapter_model.safetensors")
    config = json.loads(LORA_NOTES["peft"]["lora_adapter_metadata"].replace("unet.", ""))
    Path("adapter/adapter_config.json").write_text(json.dumps(config))
    assert_gives("lora/peft", folder_of("sd1"), "--lora", "adapter:1.5")


def test_other_number_types(folder_of):
    tensors = lora_tensors("kohya")
    mixed = {
        n: t.astype(np.int64 if "alpha" in n else np.float64 if "up" in n else np.float32) for n, t in tensors.items()
    }
    assert_gives("lora/kohya", folder_of("sd1"), f"--lora={write(mixed)}:0.8")
    bits = {name: np.atleast_1d(t).astype(np.float32).view(np.uint32) >> 16 for name, t in tensors.items()}
    layout = {name: ("BF16", list(t.shape)) for name, t in tensors.items()}
    short = layouts.write(Path("short"), layout, lambda name, _: bits[name].astype(np.uint16))
    wide = write({name: (b << 16).view(np.float32) for name, b in bits.items()})
    assert np.array_equal(*(final_latents(folder_of("sd1"), *SMALL, "--lora", file) for file in (short, wide)))


@pytest.mark.parametrize("name", ["My Style", "my style", r"people\My Style.safetensors", "trained-as"])
def test_a_prompts_tag_finds_the_file(folder_of, name):
    write(lora_tensors("kohya"), "loras/people/My Style.safetensors", {"ss_output_name": "trained-as"})
    assert_gives("lora/kohya", folder_of("sd1"), "-p", f"{PICTURE.prompt} <lora:{name}:0.8>", "--lora-dir", "loras")


def test_a_tag_weighs_the_flags_lora_unless_the_flag_does(folder_of):
    model, file = folder_of("sd1"), lora("kohya")
    assert_gives("lora/kohya", model, "-p", f"{PICTURE.prompt}<lora:kohya:0.8>", "--lora", file)
    overruled = ("-p", f"{PICTURE.prompt}<lora:kohya:0.1>", "--lora", "kohya:0.8", "--lora-dir", ".")
    assert_gives("lora/kohya", model, *overruled)
    assert (
        gesso("generate", "-m", model, *SMALL, *overruled)["pictures"][0]["parameters"].count("<lora:kohya:0.8>") == 1
    )


def test_the_text_encoder_and_the_unet_have_a_weight_each(folder_of):
    write({name: t for name, t in lora_tensors("kohya").items() if "lora_unet" in name}, "unet-only.safetensors")
    flags = (folder_of("sd1"), *SMALL, "--lora-dir", lora("kohya").parent, "-p")
    assert np.array_equal(final_latents(*flags, "a<lora:kohya:0:0.8>"), final_latents(*flags, "a<lora:unet-only:0.8>"))


@pytest.mark.parametrize("flags", [(), ("--keep-parts",), ("--keep-parts", "--lora", "peft")])
def test_taking_a_lora_off_restores_the_picture_bit_for_bit(folder_of, flags):
    lora("locon")
    lora("peft")
    lines = [
        {"prompt": prompt, "seed": 1} for prompt in ("a", "a<lora:locon>", "a", "a<lora:locon>", "a<lora:locon:0>")
    ]
    Path("prompts").write_text("\n".join(map(json.dumps, lines)))
    gesso("compile", "-m", folder_of("sd1"), "-o", "engine")
    for model, out in ((folder_of("sd1"), "folder"), ("engine", "compiled")):
        more = ("--prompt-file", "prompts", "--lora-dir", ".", "--save-latents", f"{out}.npy", "-o", f"{out}/")
        gesso("generate", "-m", model, *SMALL, *flags, *more)
        plain, changed, restored, again, weightless = (np.load(f"{out}-{i}.npy").tobytes() for i in range(1, 6))
        assert plain == restored == weightless and changed == again != plain


def test_the_counts_are_reported_and_bench_times_it(folder_of):
    tensors = lora_tensors("older")
    stray = {f"unet.down_blocks.9.to_q.lora.{half}.weight": np.ones((4, 4), np.float16) for half in ("up", "down")}
    said = run("generate", "-m", folder_of("sd1"), *QUICK, "--lora", write(tensors | stray)).stderr
    assert f"{len(tensors) // 2} layers applied, but 1 match nothing" in said and "down_blocks.9" in said
    assert gesso("bench", "-m", folder_of("sd1"), "--runs", 1, "--lora", lora("kohya"))["lora_seconds"] > 0


def test_a_file_that_does_not_fit_is_an_error(folder_of, file_of):
    def said(tensors, family="sd1"):
        return refusal("generate", "-m", folder_of(family), *QUICK, "-q", "--lora", write(tensors))

    kohya, layer = lora_tensors("kohya"), "lora_unet_mid_block_attentions_0_proj_in"
    assert "made for another model" in said(lora_tensors("sdxl"))
    assert "made for another model" in said(kohya, "sdxl")
    assert "none of its layers matches" in said(renamed(kohya, {"^lora_(unet|te)": "lora_transformer"}))
    assert "does not apply OFT" in said(kohya | {f"{layer}.oft_blocks": np.ones((2, 2), np.float32)})
    assert "lacks one of its factors" in said({n: t for n, t in kohya.items() if n != f"{layer}.lora_up.weight"})
    assert "NaN" in said(kohya | {f"{layer}.lora_up.weight": kohya[f"{layer}.lora_up.weight"] * np.nan})
    flags = ("generate", "-m", folder_of("sd1"), *QUICK, "-q")
    assert "a checkpoint, not a LoRA" in refusal(*flags, "--lora", file_of("tiny"))
    assert "too strong" in refusal(*flags, "--lora", f"{lora('kohya')}:1e9")
    assert "not a weight" in refusal(*flags, "--lora", "kohya.safetensors:0,8", status=USAGE)
    assert "--lora-dir" in refusal(*flags, "-p", "<lora:kohya>")
    Path("loras").mkdir()
    assert "no LoRA called ../kohya" in refusal(*flags, "-p", "<lora:../kohya>", "--lora-dir", "loras")


@pytest.mark.skipif(not layouts.LAYOUTS.exists(), reason=f"{layouts.LAYOUTS} is absent")
def test_the_published_layouts_match_in_full_and_only_their_own_family():
    pairs = {"lora-kohya-sd15": "sd15-pruned-emaonly", "lora-kohya-sdxl": "sdxl-base"}
    for name in (*pairs, *pairs.values()):
        layouts.write(Path(name), layouts.read(name))
    for name, model in pairs.items():
        layers = {tensor.split(".")[0] for tensor in layouts.read(name)}
        counts = re.search(r"(\d+) layers applied, (\d+) unmatched", run("inspect", model, "--lora", name).stderr)
        assert counts.groups() == (str(len(layers)), "0")
    assert "a LoRA for SD 1.x, but" in refusal("inspect", "sdxl-base", "--lora", "lora-kohya-sd15")
    assert "a LoRA for SDXL, but" in refusal("inspect", "sd15-pruned-emaonly", "--lora", "lora-kohya-sdxl")
