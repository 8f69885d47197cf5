"""Diffusers' tensors under the names of the original code, written apart from gesso's own map so as to check it.

tools.reference.families records nothing unless diffusers' from_single_file reads these names back.
"""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from tools.seeded import Array, weight

Tensors = dict[str, Array]

UNET_PREFIX, VAE_PREFIX = "model.diffusion_model.", "first_stage_model."
UNET_ENDS = {
    "time_embedding.linear_1": "time_embed.0",
    "time_embedding.linear_2": "time_embed.2",
    "time_embedding.cond_proj": "time_embed.cond_proj",
    "add_embedding.linear_1": "label_emb.0.0",
    "add_embedding.linear_2": "label_emb.0.2",
    "class_embedding": "label_emb",
    "conv_in": "input_blocks.0.0",
    "conv_norm_out": "out.0",
    "conv_out": "out.2",
}
RESNET = {
    "norm1": "in_layers.0",
    "conv1": "in_layers.2",
    "time_emb_proj": "emb_layers.1",
    "norm2": "out_layers.0",
    "conv2": "out_layers.3",
    "conv_shortcut": "skip_connection",
}
VAE = {
    r"down_blocks\.(\d)\.resnets": r"down.\1.block",
    r"down_blocks\.(\d)\.downsamplers\.0": r"down.\1.downsample",
    r"(up\.\d)\.resnets": r"\1.block",
    r"upsamplers\.0": "upsample",
    r"mid_block\.resnets\.0": "mid.block_1",
    r"mid_block\.resnets\.1": "mid.block_2",
    r"mid_block\.attentions\.0": "mid.attn_1",
    r"to_out\.0": "proj_out",
    r"to_([qkv])": r"\1",
    "group_norm": "norm",
    "conv_shortcut": "nin_shortcut",
    "conv_norm_out": "norm_out",
}
OPEN_CLIP = {
    r"encoder\.layers": "transformer.resblocks",
    r"embeddings\.position_embedding\.weight": "positional_embedding",
    r"embeddings\.": "",
    "final_layer_norm": "ln_final",
    "layer_norm": "ln_",
    "self_attn": "attn",
    "fc1": "c_fc",
    "fc2": "c_proj",
    r"q_proj\.": "in_proj_",
}


def substitute(name: str, rules: Mapping[str, str]) -> str:
    for pattern, replacement in rules.items():
        name = re.sub(pattern, replacement, name)
    return name


def unet_name(name: str, config: Mapping[str, Any], stride: int) -> str:
    """Each level takes `stride` numbers."""
    layer, leaf = name.rsplit(".", 1)
    if layer in UNET_ENDS:
        return f"{UNET_ENDS[layer]}.{leaf}"
    found = re.fullmatch(r"(down|mid|up)_blocks?\.(?:(\d)\.)?(\w+)\.(\d)\.(.*)", layer)
    assert found, name
    way, level, kind, index, rest = found[1], int(found[2] or 0), found[3], int(found[4]), found[5]
    place = int(kind == "attentions")
    rest = rest if place else RESNET.get(rest, rest)
    if way == "mid":
        return f"middle_block.{2 * index + place}.{rest}.{leaf}"
    if kind == "downsamplers":
        return f"input_blocks.{stride * (level + 1)}.0.op.{leaf}"
    if kind == "upsamplers":
        place = 1 + config["up_block_types"][level].startswith("CrossAttn")
        return f"output_blocks.{stride * (level + 1) - 1}.{place}.conv.{leaf}"
    slot = stride * level + index + (way == "down")
    return f"{'input' if way == 'down' else 'output'}_blocks.{slot}.{place}.{rest}.{leaf}"


def unet(tensors: Tensors, config: Mapping[str, Any], stride: int = 0) -> Tensors:
    return {unet_name(name, config, stride or config["layers_per_block"] + 1): t for name, t in tensors.items()}


def controlnet(tensors: Tensors, config: Mapping[str, Any]) -> Tensors:
    hint_layers = ["conv_in", *(f"blocks.{i}" for i in range(6)), "conv_out"]
    own = {f"controlnet_cond_embedding.{layer}": f"input_hint_block.{2 * i}" for i, layer in enumerate(hint_layers)}
    own |= {r"controlnet_down_blocks\.(\d+)": r"zero_convs.\1.0", "controlnet_mid_block": "middle_block_out.0"}
    copied = unet({name: t for name, t in tensors.items() if not name.startswith("controlnet_")}, config)
    added = {substitute(name, own): t for name, t in tensors.items() if name.startswith("controlnet_")}
    return prefixed("control_model.", copied | added)


def vae(tensors: Tensors, config: Mapping[str, Any]) -> Tensors:
    last = len(config["block_out_channels"]) - 1
    renamed = {}
    for name, tensor in tensors.items():
        counted_back = re.sub(r"up_blocks\.(\d)", lambda found: f"up.{last - int(found[1])}", name)
        renamed[substitute(counted_back, VAE)] = tensor[..., None, None] if tensor.ndim == 2 else tensor
    return renamed


def open_clip(tensors: Tensors) -> Tensors:
    renamed = {}
    for name, tensor in tensors.items():
        if name == "text_projection.weight":
            renamed["text_projection"] = tensor.T
        elif "q_proj" in name:
            thirds = [tensors[name.replace("q_proj", f"{third}_proj")] for third in "qkv"]
            renamed[substitute(name.removeprefix("text_model."), OPEN_CLIP)] = np.concatenate(thirds)
        elif "k_proj" not in name and "v_proj" not in name:
            renamed[substitute(name.removeprefix("text_model."), OPEN_CLIP)] = tensor
    return renamed


def with_last_layer(tensors: Tensors, layers: int) -> Tensors:
    """SD 2's single files have the layer that its folders leave out."""
    last = {
        name.replace("layers.0.", f"layers.{layers}."): t.shape for name, t in tensors.items() if "layers.0." in name
    }
    return tensors | {name: weight(name, shape) for name, shape in last.items()}


def prefixed(prefix: str, tensors: Tensors) -> Tensors:
    return {prefix + name: tensor for name, tensor in tensors.items()}


def single_file(recipe: Mapping[str, Any], salt: str = "") -> Tensors:
    """The seeded pipeline of tools.seeded.write_pipeline, as the tensors of one file."""
    documents = recipe["documents"]
    parts = {c: {n: weight(n, shape, salt) for n, shape in shapes.items()} for c, shapes in recipe["weights"].items()}
    tensors = prefixed(UNET_PREFIX, unet(parts["unet"], documents["unet/config.json"]))
    tensors |= prefixed(VAE_PREFIX, vae(parts["vae"], documents["vae/config.json"]))
    first, second = parts.get("text_encoder"), parts.get("text_encoder_2")
    if second:
        tensors |= prefixed(f"conditioner.embedders.{int(bool(first))}.model.", open_clip(second))
    if first and documents["text_encoder/config.json"].get("hidden_act") == "gelu":
        whole = with_last_layer(first, documents["text_encoder/config.json"]["num_hidden_layers"])
        tensors |= prefixed("cond_stage_model.model.", open_clip(whole))
    elif first:
        tensors |= prefixed(
            f"{'conditioner.embedders.0' if second else 'cond_stage_model'}.transformer.text_model.", first
        )
    return tensors
