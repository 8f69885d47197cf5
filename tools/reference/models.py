"""Stable Diffusion in diffusers, at toy width and at full size: the reference for everything that gesso computes."""

import json
from pathlib import Path
from typing import Any

import diffusers
import torch
import transformers

from tools import seeded
from tools.cases import Picture
from tools.reference.sampler_runs import scheduler_for
from tools.seeded import CACHE, Array

diffusers.logging.set_verbosity_error()
transformers.logging.set_verbosity_error()
diffusers.logging.disable_progress_bar()
transformers.logging.disable_progress_bar()


def sd1_documents(text: dict[str, Any], unet: dict[str, Any], vae: dict[str, Any]) -> dict[str, Any]:
    """Like the published configs, these leave out whatever has its default value."""
    return {
        "model_index.json": {
            "_class_name": "StableDiffusionPipeline",
            "scheduler": ["diffusers", "PNDMScheduler"],
            "text_encoder": ["transformers", "CLIPTextModel"],
            "tokenizer": ["transformers", "CLIPTokenizer"],
            "unet": ["diffusers", "UNet2DConditionModel"],
            "vae": ["diffusers", "AutoencoderKL"],
        },
        "scheduler/scheduler_config.json": {
            "_class_name": "PNDMScheduler",
            "beta_schedule": "scaled_linear",
            "beta_start": 0.00085,
            "beta_end": 0.012,
            "steps_offset": 1,
        },
        "text_encoder/config.json": {
            "architectures": ["CLIPTextModel"],
            "model_type": "clip_text_model",
            "vocab_size": 49408,
            "eos_token_id": 2,
            **text,
        },
        "unet/config.json": {"_class_name": "UNet2DConditionModel", "in_channels": 4, "out_channels": 4, **unet},
        "vae/config.json": {
            "_class_name": "AutoencoderKL",
            "down_block_types": ["DownEncoderBlock2D"] * 4,
            "up_block_types": ["UpDecoderBlock2D"] * 4,
            "layers_per_block": 2,
            **vae,
        },
    }


# Each dimension has a value of its own, and many are no multiple of a vector's width.
TOY = sd1_documents(
    {"hidden_size": 56, "intermediate_size": 88, "num_hidden_layers": 3, "num_attention_heads": 4},
    {
        "block_out_channels": [32, 48, 72, 80],
        "attention_head_dim": 2,
        "norm_num_groups": 8,
        "cross_attention_dim": 56,
        "sample_size": 8,
    },
    {"block_out_channels": [12, 20, 28, 36], "norm_num_groups": 4, "sample_size": 64},
)
FULL = sd1_documents(
    {"hidden_size": 768, "intermediate_size": 3072, "num_hidden_layers": 12, "num_attention_heads": 12},
    {"cross_attention_dim": 768, "sample_size": 64},
    {"block_out_channels": [128, 256, 512, 512], "sample_size": 512},
)


def build(config: dict[str, Any]) -> Any:
    if "architectures" in config:
        return getattr(transformers, config["architectures"][0])(transformers.CLIPTextConfig(**config))
    return getattr(diffusers, config["_class_name"]).from_config(config)


def recipe(documents: dict[str, Any]) -> dict[str, Any]:
    with torch.device("meta"):
        networks = {
            c: build(documents[f"{c}/config.json"]) for c in seeded.WEIGHT_FILES if f"{c}/config.json" in documents
        }
    shapes = {
        component: {name: list(p.shape) for name, p in network.named_parameters()}
        for component, network in networks.items()
    }
    return {"documents": documents, "weights": shapes}


def seeded_folder(name: str, documents: dict[str, Any]) -> Path:
    """The model's folder in the user's cache, written on first use."""
    folder, stamp = CACHE / "seeded" / name, json.dumps(documents)
    if not (folder / "stamp").exists() or (folder / "stamp").read_text() != stamp:
        seeded.write_pipeline(folder, recipe(documents))
        for number in ("", "_2"):
            if f"text_encoder{number}/config.json" in documents:
                seeded.write_clip_tokenizer(folder / f"tokenizer{number}")
        (folder / "stamp").write_text(stamp)
    return folder


def pipeline_class(folder: Path) -> tuple[Any, dict[str, Any]]:
    """The class that a folder names, and the arguments that leave out what gesso has no part in."""
    name = json.loads((folder / "model_index.json").read_text())["_class_name"]
    unchecked = {"add_watermarker": False} if "XL" in name else {"safety_checker": None}
    return getattr(diffusers, name), {"feature_extractor": None, **unchecked}


def load(folder: Path) -> Any:
    kind, arguments = pipeline_class(folder)
    return prepared(kind.from_pretrained(folder, dtype=torch.float32, **arguments), folder)


def load_single_file(path: Path, configs: Path, dtype: torch.dtype = torch.float32) -> Any:
    kind, arguments = pipeline_class(configs)
    return prepared(
        kind.from_single_file(path, config=str(configs), local_files_only=True, dtype=dtype, **arguments), configs
    )


def prepared(pipe: Any, folder: Path) -> Any:
    pipe.set_progress_bar_config(disable=True)
    pipe.training_config = json.loads((folder / "scheduler/scheduler_config.json").read_text())
    return pipe


@torch.no_grad()
def run_network(pipe: Any, part: str, inputs: dict[str, Array]) -> dict[str, Array]:
    tensors = [torch.from_numpy(value) for value in inputs.values()]
    if part.startswith("text_encoder"):
        outputs = dict(getattr(pipe, part)(*tensors, output_hidden_states=hasattr(pipe, "text_encoder_2")))
        outputs |= {f"hidden_states.{i}": state for i, state in enumerate(outputs.pop("hidden_states", ()))}
    elif part == "unet":
        named = dict(zip(inputs, tensors, strict=True))
        added = {name: named.pop(name) for name in ("text_embeds", "time_ids") if name in named}
        outputs = {"out_sample": pipe.unet(**named, added_cond_kwargs=added).sample}
    elif part == "vae_encoder":
        outputs = {"latent_parameters": pipe.vae.encode(*tensors).latent_dist.parameters}
    else:
        outputs = {"sample": pipe.vae.decode(*tensors).sample}
    return {name: value.numpy() for name, value in outputs.items()}


def prompt_arguments(pipe: Any, picture: Picture) -> dict[str, Any]:
    """Diffusers cuts a long prompt short, so that one is encoded here, 75 tokens at a time."""
    tokenizer = pipe.tokenizer or pipe.tokenizer_2
    both = tokenizer([picture.prompt, picture.negative], add_special_tokens=False).input_ids
    longest = max(map(len, both))
    if longest <= 75:
        return {"prompt": picture.prompt, "negative_prompt": picture.negative or None}

    def encode(ids: list[int]) -> torch.Tensor:
        chunks = [[tokenizer.bos_token_id, *ids[i : i + 75], tokenizer.eos_token_id] for i in range(0, longest, 75)]
        padded = torch.tensor([chunk + [tokenizer.pad_token_id] * (77 - len(chunk)) for chunk in chunks])
        states: torch.Tensor = pipe.text_encoder(padded).last_hidden_state
        return states.flatten(0, 1)[None]

    return {"prompt_embeds": encode(both[0]), "negative_prompt_embeds": encode(both[1])}


@torch.no_grad()
def paint(pipe: Any, picture: Picture, output_type: str = "latent", prompts: dict[str, Any] | None = None) -> Any:
    pipe.scheduler = scheduler_for(picture.sampler, picture.schedule, pipe.training_config)
    generator = torch.Generator("cpu").manual_seed(picture.seed)
    start: dict[str, Any] = {"width": picture.width, "height": picture.height}
    if "Img2Img" in type(pipe).__name__:  # the refiner, from pure noise; DPM-Solver takes that at unit variance
        noise = torch.randn((1, 4, picture.height // 8, picture.width // 8), generator=generator)
        start = {"image": noise, "latents": noise, "strength": 1}
    made = pipe(
        **(prompts or prompt_arguments(pipe, picture)),
        **start,
        num_inference_steps=picture.steps,
        guidance_scale=picture.guidance,
        generator=generator,
        output_type=output_type,
    ).images
    return made.numpy() if output_type == "latent" else made[0]
