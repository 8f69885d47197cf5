"""Shows that `make gpu-check` races the real thing: its peer is diffusers' networks, its models the published ones."""

import json
from collections.abc import Iterator
from pathlib import Path
from types import SimpleNamespace

import diffusers
import torch

from tools import layouts
from tools.gpu_check.models import FULL, TOYS
from tools.gpu_check.peer import Decoder, UNet
from tools.parity_support import Results, scratch
from tools.reference import models
from tools.seeded import relative_error

PUBLISHED_CONFIGS = {"sd15": "sd15", "sdxl": "sdxl-base"}
# These change the work, but no weight's shape.
SETTINGS = ("sample_size", "attention_head_dim", "num_attention_heads", "hidden_act", "down_block_types")


def peer_equals_diffusers() -> Results:
    for model in TOYS:
        with scratch() as name:
            folder = model.write(Path(name))
            pipe = SimpleNamespace(
                unet=diffusers.UNet2DConditionModel.from_pretrained(folder / "unet"),
                vae=diffusers.AutoencoderKL.from_pretrained(folder / "vae"),
            )
            for part, kind in (("unet", UNet), ("vae_decoder", Decoder)):
                inputs = model.inputs()[part]
                network = kind(folder, model.components[kind.component], "cpu", torch.float32)
                actual = network.run({key: torch.from_numpy(value) for key, value in inputs.items()})
                (expected,) = models.run_network(pipe, part, inputs).values()
                yield f"the peer's {model.name} {part}", relative_error(actual.numpy(), expected)


def differing_settings(ours: dict[str, object], published: dict[str, object]) -> Iterator[str]:
    for key in set(SETTINGS) & set(ours) & set(published):
        own, theirs = ours[key], published[key]
        if own != ([theirs] * len(own) if isinstance(own, list) and not isinstance(theirs, list) else theirs):
            yield key


def models_are_the_published_ones() -> Results:
    if not layouts.SHARED.exists():
        yield "the published names and shapes", f"{layouts.SHARED} is absent"
        return
    for model in FULL:
        for component, config in model.components.items():
            layout = layouts.read("diffusers-vae" if component == "vae" else f"diffusers-{model.name}-{component}")
            published = {name: shape for name, (_, shape) in layout.items() if not name.endswith("position_ids")}
            ours = model.weight_shapes(component)
            differing = [name for name in ours | published if ours.get(name) != published.get(name)]
            document = layouts.CONFIGS / PUBLISHED_CONFIGS[model.name] / component / "config.json"
            differing += differing_settings(config, json.loads(document.read_text()))
            yield f"differences from the published {model.name} {component} {differing[:3]}", len(differing), 0


def gpu_peer() -> Results:
    yield from peer_equals_diffusers()
    yield from models_are_the_published_ones()
