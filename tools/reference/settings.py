"""Records the final latents for tools/setting_cases.py, from diffusers, PEFT and LyCORIS.

python -m tools.reference.settings
"""

import functools
import itertools
import json
import logging
import lzma
import re
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any

import lycoris
import numpy as np
import torch
import transformers
from torch import Tensor

from tools import original_names, seeded
from tools import setting_cases as cases
from tools.reference import families, models
from tools.seeded import ROOT, Array

Layout = dict[str, list[int]]

ATTENTION, TEXT_LAYERS = r"\.attentions\.", r"self_attn|mlp"
LYCORIS: dict[str, dict[str, Any]] = {
    "tucker": {"algo": "locon", "use_tucker": True, "train_norm": True},
    "loha": {"algo": "loha"},
    "loha-tucker": {"algo": "loha", "use_tucker": True},
    "lokr": {"algo": "lokr", "factor": 4, "full_matrix": True},
    "lokr-factors": {"algo": "lokr", "decompose_both": True, "use_tucker": True},
    "dora-outputs": {"algo": "locon", "dora_wd": True},
    "dora-inputs": {"algo": "locon", "dora_wd": True, "wd_on_output": False},
    "loha-dora": {"algo": "loha", "dora_wd": True},
}


def load(family: str) -> Any:
    return models.load(families.folder_of(family))


def record_run(run: cases.Run) -> Array:
    pipe = load(run.family)
    pipe.training_config |= run.config
    latents: Array = models.paint(pipe, run.picture, prompts=models.prompt_arguments(pipe, run.picture) | run.call)
    return latents


@functools.cache
def tokenizer() -> Any:
    return transformers.CLIPTokenizer.from_pretrained(families.folder_of("tiny") / "tokenizer")


def encode_chunk(encoder: Any, pad: int, pieces: list[tuple[str, float]], raw: bool) -> tuple[Tensor, Any]:
    """Its states, emphasised as A1111 does it, and all that the encoder gave."""
    ids, weights, places = [49406], [1.0], []
    for words, weight in pieces:
        if words == cases.EMBEDDING:
            places.append(len(ids))
        more = [0] * cases.EMBEDDING_VECTORS if words == cases.EMBEDDING else tokenizer()(words).input_ids[1:-1]
        ids += more
        weights += [weight] * len(more)

    def put_in_embedding(_module: Any, _ids: Any, vectors: Tensor) -> None:
        for at in places:
            vectors[0, at : at + cases.EMBEDDING_VECTORS] = torch.from_numpy(cases.embedding_vectors(vectors.shape[-1]))

    with encoder.get_input_embeddings().register_forward_hook(put_in_embedding):
        result = encoder(torch.tensor([[*ids, 49407] + [pad] * (76 - len(ids))]), output_hidden_states=True)
    states = result.hidden_states[-2] if raw else result.last_hidden_state
    weighted = states * torch.tensor(weights + [1.0] * (77 - len(weights)))[:, None]
    return weighted * (states.mean() / weighted.mean()), result


@torch.no_grad()
def record_reading(reading: cases.Reading) -> Array:
    """The UNet runs once for each prompt, as in A1111, and is told that step's wording."""
    pipe = load(reading.family)
    second = getattr(pipe, "text_encoder_2", None)
    encoders = [(pipe.text_encoder, 0 if reading.family == "sd2" else 49407), *([(second, 0)] if second else [])]
    forward, calls = pipe.unet.forward, itertools.count()

    def run_each(sample: Tensor, timestep: Tensor, added_cond_kwargs: Any = None, **_: Any) -> tuple[Tensor]:
        step, results = next(calls), []
        both = [steps[min(step, len(steps) - 1)] for steps in (reading.negative_steps, reading.steps)]
        for chunks in both:
            missing = 0 if "a1111" in reading.flags else max(map(len, both)) - len(chunks)
            encoded = [[encode_chunk(e, pad, c, bool(second)) for c in chunks + [[]] * missing] for e, pad in encoders]
            context = torch.cat([torch.cat([states for states, _ in own], 1) for own in encoded], -1)
            added = second and {
                "text_embeds": encoded[1][0][1].text_embeds,
                "time_ids": added_cond_kwargs["time_ids"][:1],
            }
            results.append(forward(sample[:1], timestep, context, added_cond_kwargs=added).sample)
        return (torch.cat(results),)

    pipe.unet.forward = run_each
    latents: Array = models.paint(pipe, replace(reading.picture, prompt="unused"))
    return latents


def inversion() -> Tensor:
    return torch.from_numpy(cases.embedding_vectors(64)).float()


def record_textual_inversion() -> Array:
    pipe = load("tiny")
    pipe.load_textual_inversion({"<my-style>": inversion()})
    latents: Array = models.paint(pipe, replace(cases.SMALL, prompt="a <my-style> house"))
    return latents


def kernels(documents: dict[str, Any], component: str, pattern: str) -> Layout:
    shapes = models.recipe(documents)["weights"][component]
    prefix = "" if component == "unet" else "text_model."
    return {
        prefix + name.removeprefix(prefix): shape
        for name, shape in shapes.items()
        if len(shape) > 1 and re.search(pattern, name)
    }


def dotted_layout(prefix: str, weights: Layout, rank: int, down: str, up: str) -> Layout:
    layout: Layout = {}
    for name, (outputs, inputs) in weights.items():
        layer = prefix + name.removesuffix(".weight")
        layout |= {f"{layer}{down}.weight": [rank, inputs], f"{layer}{up}.weight": [outputs, rank]}
    return layout


def kohya(documents: dict[str, Any], rank: int, pattern: str = ATTENTION) -> Layout:
    unet, text = kernels(documents, "unet", pattern), kernels(documents, "text_encoder", TEXT_LAYERS)
    if "text_encoder_2/config.json" not in documents:
        return cases.kohya_layout("lora_unet", unet, rank) | cases.kohya_layout("lora_te", text, rank)
    config = documents["unet/config.json"]
    unet = {original_names.unet_name(name, config, config["layers_per_block"] + 1): s for name, s in unet.items()}
    parts = {"lora_unet": unet, "lora_te1": text, "lora_te2": kernels(documents, "text_encoder_2", TEXT_LAYERS)}
    return {name: s for part, own in parts.items() for name, s in cases.kohya_layout(part, own, rank).items()}


def wrap_in_lycoris(pipe: Any, kind: str, strength: float = 1) -> Any:
    lycoris.logger.setLevel(logging.ERROR)
    return lycoris.create_lycoris(pipe.unet, strength, 2, 3, preset="full", **LYCORIS[kind])


def lora_layouts() -> dict[str, Layout]:
    sd1 = families.FAMILIES["sd1"]
    some, projections = kernels(sd1, "unet", r"to_[qv]\."), kernels(sd1, "unet", r"\.to_")
    older = {re.sub(r"(to_\w+)(\.0)?", r"processor.\1", name): shape for name, shape in projections.items()}
    text = kernels(sd1, "text_encoder", "self_attn")
    layouts = {
        "kohya": kohya(sd1, 4),
        "locon": kohya(sd1, 1, r"_blocks?\."),
        "sd2": kohya(families.FAMILIES["sd2"], 17),
        "sdxl": kohya(families.FAMILIES["sdxl"], 6),
        "peft": dotted_layout("unet.", some, 5, ".lora_A", ".lora_B"),
        "older": dotted_layout("", older, 4, "_lora.down", "_lora.up"),
        "dotted": dotted_layout("unet.", projections, 70, ".lora.down", ".lora.up")
        | dotted_layout("text_encoder.", text, 4, ".lora_linear_layer.down", ".lora_linear_layer.up"),
        "dora": dotted_layout("unet.", some, 4, ".lora_A", ".lora_B")
        | {f"unet.{name.removesuffix('weight')}lora_magnitude_vector": shape[:1] for name, shape in some.items()},
    }
    layouts["older"] = {f"unet.{name}": shape for name, shape in layouts["older"].items()}
    for kind in LYCORIS:
        network = wrap_in_lycoris(load("tiny"), kind)
        network.apply_to()
        layouts[kind] = {name: list(tensor.shape) for name, tensor in network.state_dict().items()}
    return layouts


def write_lora(folder: Path, name: str, layout: Layout) -> Path:
    path = folder / f"{name}.safetensors"
    seeded.write_safetensors(path, cases.lora_tensors(layout), cases.LORA_NOTES.get(name))
    return path


def put_on(pipe: Any, files: dict[Path, float]) -> None:
    for path in files:
        pipe.load_lora_weights(path.parent, weight_name=path.name, adapter_name=path.stem)
    pipe.set_adapters([path.stem for path in files], list(files.values()))


def record_lora(family: str, strengths: dict[str, Any], layouts: dict[str, Layout]) -> Array:
    pipe, kind = load(family), next(iter(strengths))
    if kind in LYCORIS:
        network = wrap_in_lycoris(pipe, kind, strengths[kind])
        network.apply_to()
        network.load_state_dict({name: torch.from_numpy(t) for name, t in cases.lora_tensors(layouts[kind]).items()})
        network.eval()
    else:
        with tempfile.TemporaryDirectory() as folder:
            put_on(pipe, {write_lora(Path(folder), name, layouts[name]): s for name, s in strengths.items()})
    latents: Array = models.paint(pipe, cases.SMALL)
    return latents


def main() -> None:
    layouts = lora_layouts()
    arrays = {f"lora/{name}": record_lora(*case, layouts) for name, case in cases.LORAS.items()}
    arrays |= {f"run/{name}": record_run(run) for name, run in cases.RUNS.items()}
    arrays |= {f"reading/{name}": record_reading(reading) for name, reading in cases.READINGS.items()}
    arrays["textual-inversion"] = record_textual_inversion()
    (ROOT / "tests/reference/loras.json.xz").write_bytes(lzma.compress(json.dumps(layouts).encode()))
    as_a1111 = {"string_to_token": {"*": 265}, "string_to_param": {"*": torch.nn.Parameter(inversion())}, "step": 9}
    torch.save(as_a1111, ROOT / "tests/reference/embedding.pt")
    np.savez_compressed(ROOT / "tests/reference/settings.npz", allow_pickle=False, **arrays)


if __name__ == "__main__":
    main()
