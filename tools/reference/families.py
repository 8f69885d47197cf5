"""Every family at toy width, and what diffusers gives for each.

Widths are what a single file implies: groups of 32, and heads 64 wide wherever their number is not 8.
"""

import json
import lzma
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers

from tools import cases, original_names, seeded
from tools.cases import Picture
from tools.reference import models
from tools.seeded import Array

Documents = dict[str, Any]

CLIP_L = {"hidden_size": 64, "intermediate_size": 88, "num_hidden_layers": 3, "num_attention_heads": 1}
CLIP_H = CLIP_L | {"hidden_size": 128, "intermediate_size": 104, "num_attention_heads": 2, "hidden_act": "gelu"}
CLIP_G = CLIP_H | {"architectures": ["CLIPTextModelWithProjection"], "num_hidden_layers": 4, "projection_dim": 96}
VAE = {"block_out_channels": [32, 64, 32, 96], "layers_per_block": 1, "sample_size": 64}
PAD_WITH_ZERO = {"pad_token": "!"}


def unet(channels: list[int], attention: list[int], layers: int, context: int, **rest: object) -> dict[str, Any]:
    return {
        "block_out_channels": channels,
        "down_block_types": ["CrossAttn" * attends + "DownBlock2D" for attends in attention],
        "up_block_types": ["CrossAttn" * attends + "UpBlock2D" for attends in reversed(attention)],
        "layers_per_block": layers,
        "cross_attention_dim": context,
        "sample_size": 8,
        **rest,
    }


def amended(documents: Documents, changes: Documents) -> Documents:
    return documents | {name: documents.get(name, {}) | change for name, change in changes.items()}


def xl(network: dict[str, Any], time_ids: int = 6, id_width: int = 12) -> Documents:
    added = {
        "addition_embed_type": "text_time",
        "addition_time_embed_dim": id_width,
        "projection_class_embeddings_input_dim": 96 + id_width * time_ids,
        "attention_head_dim": [max(channels // 64, 1) for channels in network["block_out_channels"]],
        "use_linear_projection": True,
    }
    documents = models.sd1_documents(CLIP_L, network | added, VAE | {"scaling_factor": 0.13025})
    index = {
        "_class_name": "StableDiffusionXLPipeline",
        "text_encoder_2": ["transformers", "CLIPTextModelWithProjection"],
        "tokenizer_2": ["transformers", "CLIPTokenizer"],
    }
    second = {
        "text_encoder_2/config.json": documents["text_encoder/config.json"] | CLIP_G,
        "tokenizer_2/special_tokens_map.json": PAD_WITH_ZERO,
    }
    return amended(documents, {"model_index.json": index, **second})


def refiner() -> Documents:
    documents = xl(unet([32, 64, 128, 64], [0, 1, 1, 0], 1, 128, transformer_layers_per_block=2), time_ids=5)
    del documents["text_encoder/config.json"]
    index = {
        "_class_name": "StableDiffusionXLImg2ImgPipeline",
        "text_encoder": [None, None],
        "tokenizer": [None, None],
        "requires_aesthetics_score": True,
        "force_zeros_for_empty_prompt": False,
    }
    return amended(documents, {"model_index.json": index})


def open_clip_family(network: dict[str, Any], vae: dict[str, Any], changes: Documents) -> Documents:
    documents = models.sd1_documents(CLIP_H, network | {"use_linear_projection": True}, vae)
    own = {
        "scheduler/scheduler_config.json": {"prediction_type": "v_prediction"},
        "tokenizer/special_tokens_map.json": PAD_WITH_ZERO,
    }
    return amended(amended(documents, own), changes)


def upscaler() -> Documents:
    network = unet([32, 64, 96, 128], [0, 1, 1, 1], 1, 128, in_channels=7, num_class_embeds=1000)
    network["only_cross_attention"] = [True, True, True, False]
    vae = {
        "block_out_channels": [32, 64, 96],
        "down_block_types": ["DownEncoderBlock2D"] * 3,
        "up_block_types": ["UpDecoderBlock2D"] * 3,
        "scaling_factor": 0.08333,
    }
    betas = {"beta_schedule": "scaled_linear", "beta_start": 0.0001, "beta_end": 0.02}
    index = {"_class_name": "StableDiffusionUpscalePipeline", "low_res_scheduler": ["diffusers", "DDPMScheduler"]}
    changes = {
        "model_index.json": index,
        "scheduler/scheduler_config.json": betas,
        "low_res_scheduler/scheduler_config.json": {"_class_name": "DDPMScheduler", **betas},
    }
    return open_clip_family(network, VAE | vae, changes)


def pruned(down: list[Any], up: list[Any], id_width: int) -> Documents:
    depths = {"transformer_layers_per_block": down, "reverse_transformer_layers_per_block": up}
    return xl(unet([32, 64, 128], [0, 1, 1], 2, 192, mid_block_type="UNetMidBlock2D", **depths), id_width=id_width)


def small(**settings: object) -> Documents:
    return models.sd1_documents(CLIP_L, unet([64, 96], [1, 0], 1, 64, **settings), VAE)


FAMILIES = {
    "sd1": models.sd1_documents(CLIP_L, unet([64, 32, 96, 32], [1, 1, 1, 0], 2, 64), VAE),
    "sd2": open_clip_family(unet([64, 128, 64], [1, 1, 0], 1, 128, attention_head_dim=[1, 2, 1]), VAE, {}),
    "sdxl": xl(unet([32, 64, 128], [0, 1, 1], 1, 192, transformer_layers_per_block=[1, 3, 2])),
    "refiner": refiner(),
    "inpainting": amended(
        small(in_channels=9),
        {"model_index.json": {"_class_name": "StableDiffusionInpaintPipeline", "_diffusers_version": "0.19.0"}},
    ),
    "upscaler": upscaler(),
    "lcm": small(time_cond_proj_dim=256),
    "ssd": pruned([[1], [2, 2], [1, 2]], [[1, 1, 3], [2, 1, 1], 1], 12),
    "vega": pruned([1, 2, 1], [1, 2, 1], 256),  # the published width, which a UNet alone is taken to have
    "tiny": models.sd1_documents(CLIP_L, unet([64, 32, 96], [1, 1, 1], 1, 64, mid_block_type=None), VAE),
}
# diffusers' single-file reader has no name for an LCM's guidance projection.
NOT_READ_AS_SINGLE_FILE = {"lcm"}


def folder_of(name: str) -> Path:
    return models.seeded_folder(f"toy-{name}", FAMILIES[name])


def check_original_names(name: str, pipe: Any) -> None:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.safetensors")
        seeded.write_safetensors(path, original_names.single_file(models.recipe(FAMILIES[name])))
        read_back = models.load_single_file(path, folder_of(name))
        for component in models.recipe(FAMILIES[name])["weights"]:
            torch.testing.assert_close(
                getattr(read_back, component).state_dict(), getattr(pipe, component).state_dict(), rtol=0, atol=0
            )


@torch.no_grad()
def encode_by_hand(pipe: Any, picture: Picture, skip: int) -> dict[str, Any]:
    """For what diffusers does differently: a long prompt, a typed "!", and a clip skip on both prompts.

    `skip` counts from the end of the layers that the pipeline has.
    """
    plain = transformers.CLIPTokenizer.from_pretrained(folder_of("sd1") / "tokenizer")
    both = plain([picture.prompt, picture.negative], add_special_tokens=False).input_ids
    second = getattr(pipe, "text_encoder_2", None)
    arguments = {}
    for prefix, ids in zip(("", "negative_"), both, strict=True):
        chunks = [[49406, *ids[i : i + 75], 49407] for i in range(0, max(map(len, both)), 75)]
        results = [
            encoder(torch.tensor([chunk + [pad] * (77 - len(chunk)) for chunk in chunks]), output_hidden_states=True)
            for encoder, pad in ([(pipe.text_encoder, 49407), (second, 0)] if second else [(pipe.text_encoder, 0)])
        ]
        states = torch.cat([result.hidden_states[-skip] for result in results], -1).flatten(0, 1)[None]
        arguments[f"{prefix}prompt_embeds"] = states if second else pipe.text_encoder.final_layer_norm(states)
        if second:
            arguments[f"{prefix}pooled_prompt_embeds"] = results[1].text_embeds[:1]
    return arguments


def record_family(name: str) -> dict[str, Array]:
    pipe = models.load(folder_of(name))
    if name not in NOT_READ_AS_SINGLE_FILE:
        check_original_names(name, pipe)
    arrays: dict[str, Array] = {}
    for part, inputs in cases.family_inputs(name, FAMILIES[name]).items():
        arrays |= {f"{part}/{output}": value for output, value in models.run_network(pipe, part, inputs).items()}
    if name not in cases.NEED_A_PICTURE:
        arrays["picture"] = models.paint(pipe, cases.FAMILY_PICTURE)
    if name in ("sd1", "sdxl"):
        arrays["pixels"] = np.asarray(models.paint(pipe, cases.FAMILY_PICTURE, "pil"))
    if name in ("sdxl", "refiner"):
        arrays["no-negative"] = models.paint(pipe, replace(cases.FAMILY_PICTURE, negative=""))
        arrays["unguided"] = models.paint(pipe, replace(cases.FAMILY_PICTURE, guidance=1))
    if name in ("sd2", "sdxl"):
        usual = 1 if name == "sd2" else 2
        for case, picture, skip in (
            ("exclaimed", cases.EXCLAIMED_PICTURE, usual),
            ("long", cases.LONG_PICTURE, usual),
            ("clip-skip-3", cases.FAMILY_PICTURE, usual + 1),
        ):
            arrays[case] = models.paint(pipe, picture, prompts=encode_by_hand(pipe, picture, skip))
        for prediction in ("epsilon", "v_prediction", "sample"):
            pipe.training_config["prediction_type"] = prediction
            arrays[prediction] = models.paint(pipe, cases.FAMILY_PICTURE)
    return {f"{name}/{key}": value for key, value in arrays.items()}


def record(out: Path) -> None:
    recipes = {name: models.recipe(documents) for name, documents in FAMILIES.items()}
    (out / "families.json.xz").write_bytes(lzma.compress(json.dumps(recipes).encode()))
    arrays = {key: value for name in FAMILIES for key, value in record_family(name).items()}
    np.savez_compressed(out / "families.npz", allow_pickle=False, **arrays)
