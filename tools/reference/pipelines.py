"""What diffusers gives for each of tools.pipeline_cases, and Pillow and OpenCV for the picture operations.

python -m tools.reference.pipelines
"""

import copy
import functools
import inspect
import itertools
import json
import lzma
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import cv2
import diffusers
import numpy as np
import torch
from PIL import Image, ImageFilter

from tools import original_names, pipeline_cases, seeded
from tools.pipeline_cases import (
    CASES,
    CONTROL_NETS,
    HIRES_SCALE,
    HIRES_STRENGTH,
    TILE_LEFTS,
    TILE_TOPS,
    Case,
    photograph,
    soft_mask,
)
from tools.reference import a1111, families, models
from tools.reference.sampler_runs import scheduler_for
from tools.seeded import CACHE, ROOT, Array

LATENT_MODES = {"latent": "bilinear", "latent-bicubic": "bicubic", "latent-nearest": "nearest-exact"}


def recipe_beside(unet: dict[str, Any], **changes: object) -> dict[str, Any]:
    """Of a ControlNet for the UNet with this config."""
    known = inspect.signature(diffusers.ControlNetModel.__init__).parameters
    config = {key: value for key, value in unet.items() if key in known} | {"_class_name": "ControlNetModel", **changes}
    with torch.device("meta"):
        shapes = {tensor: list(p.shape) for tensor, p in models.build(config).named_parameters()}
    return {"config": config, "weights": shapes}


@functools.cache
def control_recipe(name: str) -> dict[str, Any]:
    family, changes = CONTROL_NETS[name]
    unet = families.FAMILIES[family]["unet/config.json"]
    return recipe_beside(unet, conditioning_embedding_out_channels=[6, 10, 18, 20], **changes)


@functools.cache
def folder_of(name: str) -> Path:
    if name not in CONTROL_NETS:
        return families.folder_of(name)
    return pipeline_cases.write_control_net(CACHE / "seeded" / f"toy-{name}", name, control_recipe(name))


@functools.cache
def load(name: str) -> Any:
    if name in CONTROL_NETS:
        return diffusers.ControlNetModel.from_pretrained(folder_of(name), dtype=torch.float32)
    return models.load(folder_of(name))


def control_nets(case: Case) -> list[Any]:
    """One that pools steers only the prompt's side. Diffusers asks the first net alone, so a later one is told here."""

    def spare_negative(net: Any, inputs: Any, outputs: Any) -> Any:
        prompted = torch.tensor([0.0, 1.0]).view(2, 1, 1, 1)
        return [residual * prompted for residual in outputs[0]], outputs[1] * prompted

    nets = [copy.deepcopy(load(control.net)) for control in case.controls]
    for net in nets[1:]:
        if net.config.global_pool_conditions:
            net.register_forward_hook(spare_negative)
    return nets


def pipeline_for(case: Case, family: str, task: str) -> Any:
    whole = load(family)
    xl, steered = "XL" in type(whole).__name__, bool(case.controls)
    kind = getattr(diffusers, f"StableDiffusion{'XL' * xl}{'ControlNet' * steered}{task}Pipeline")
    scheduler = scheduler_for(case.sampler, case.schedule, whole.training_config)
    if case.sampler == "lms":  # from a late start, it would weigh slopes that it does not have
        step = scheduler.step
        scheduler.step = lambda *given, **named: step(*given, **named, order=min(len(scheduler.derivatives) + 1, 4))
    given = {**whole.config, **whole.components, "scheduler": scheduler, "add_watermarker": False}
    given["controlnet"] = control_nets(case)
    known = inspect.signature(kind.__init__).parameters
    pipe = kind(**{key: value for key, value in given.items() if key in known})
    pipe.set_progress_bar_config(disable=True)
    return pipe


def control_arguments(case: Case) -> dict[str, Any]:
    hints = [cv2.Canny(case.hint(c), 100, 200) if c.canny else case.hint(c) for c in case.controls]
    return {
        "control_image" if case.given else "image": [Image.fromarray(hint) for hint in hints],
        "controlnet_conditioning_scale": [float(c.strength) for c in case.controls],
        "control_guidance_start": [float(c.start) for c in case.controls],
        "control_guidance_end": [float(c.end) for c in case.controls],
    }


def enlarged(case: Case, latents: Any, rounded: Array | None) -> Any:
    """A value halfway between two levels may round either way, so the caller says which way each went."""
    height, width = (int(side * HIRES_SCALE) for side in latents.shape[2:])
    if case.hires in LATENT_MODES:
        return torch.nn.functional.interpolate(latents, (height, width), mode=LATENT_MODES[case.hires])
    pipe = load(case.family)
    decoded = pipe.vae.decode(latents / pipe.vae.config.scaling_factor).sample
    levels = 255 * pipe.image_processor.postprocess(decoded, "np")[0]
    assert rounded is not None
    np.testing.assert_allclose(rounded, levels, rtol=0, atol=0.5 + 255 * seeded.AGREEMENT)
    return Image.fromarray(rounded).resize((8 * width, 8 * height), Image.Resampling.LANCZOS)


def upscale_in_tiles(pipe: Any, tile: int, image: Image.Image, **shared: Any) -> Array:
    """Each tile is diffusers' result on its share of the whole picture's noise, and counts most in its middle."""
    pixels = torch.from_numpy(np.array(image)).movedim(2, 0)[None] / 127.5 - 1
    grain, noise = (torch.randn(1, n, *pixels.shape[2:], generator=shared["generator"]) for n in (3, 4))
    noisy = pipe.low_res_scheduler.add_noise(pixels, grain, torch.tensor([shared["noise_level"]]))
    pipe.low_res_scheduler = copy.copy(pipe.low_res_scheduler)
    pipe.low_res_scheduler.add_noise = lambda tile_pixels, *rest: tile_pixels
    pipe.image_processor.preprocess = lambda tile_pixels: tile_pixels
    ramp = torch.minimum(torch.arange(tile) + 1, tile - torch.arange(tile))
    total, weights = torch.zeros_like(noise), torch.zeros_like(noise)
    for top, left in itertools.product(TILE_TOPS, TILE_LEFTS):
        at = np.s_[..., top : top + tile, left : left + tile]
        total[at] += pipe(**shared, image=noisy[at], latents=noise[at]).images * ramp.outer(ramp)
        weights[at] += ramp.outer(ramp)
    return np.asarray(total / weights)


@torch.no_grad()
def paint(case: Case, first_picture: Array | None = None, build: Callable[..., Any] = pipeline_for) -> Array:
    if case.a1111:
        return a1111.paint(case, load)
    p = case.picture
    shared = {"prompt": p.prompt, "negative_prompt": p.negative, "num_inference_steps": p.steps}
    shared |= {"guidance_scale": p.guidance, "generator": torch.manual_seed(p.seed), "output_type": "latent"}
    task = "Inpaint" if case.masked else "Img2Img" if case.given else ""
    own: dict[str, Any] = {"width": p.width, "height": p.height}
    if case.given:
        own |= {"image": Image.fromarray(photograph(*case.given)), "strength": case.strength or 0.75}
    if case.given and case.masked:
        own |= {"mask_image": Image.fromarray(soft_mask(*case.given)), "strength": case.strength or 1.0}
        own["padding_mask_crop"] = case.padding
    elif case.given:
        own["image"] = own["image"].resize((own.pop("width"), own.pop("height")), Image.Resampling.LANCZOS)
    if case.noise_level is not None:
        task, own = "Upscale", {"image": own["image"], "noise_level": case.noise_level}
    if case.controls:
        own |= control_arguments(case)
    if case.refiner_at:
        own["denoising_end"] = case.refiner_at
    pipe = build(case, case.family, task)
    if case.tile:
        return upscale_in_tiles(pipe, case.tile, **shared, **own)
    if case.padding is not None:  # it would insist on pixels, to paste them back
        pipe.check_inputs = lambda *arguments: None
        pipe.image_processor.apply_overlay = lambda mask, original, latents, crop: latents
    latents = torch.stack(list(pipe(**shared, **own).images))
    if case.refiner_at:
        latents = build(case, "refiner", "Img2Img")(**shared, image=latents, denoising_start=case.refiner_at)[0]
    if case.hires:
        again = build(case, case.family, "Img2Img")
        latents = again(**shared, image=enlarged(case, latents, first_picture), strength=HIRES_STRENGTH).images
    result: Array = latents.numpy()
    return result


def check_original_names(name: str) -> None:
    recipe = control_recipe(name)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "control.safetensors")
        tensors = pipeline_cases.control_weights(name, recipe)
        seeded.write_safetensors(path, original_names.controlnet(tensors, recipe["config"]))
        read_back = diffusers.ControlNetModel.from_single_file(path, config=str(folder_of(name)), dtype=torch.float32)
        torch.testing.assert_close(read_back.state_dict(), load(name).state_dict(), rtol=0, atol=0)


@torch.no_grad()
def record_networks(name: str) -> dict[str, Array]:
    """A ControlNet's outputs, and what its family's UNet makes of them."""
    inputs = [torch.from_numpy(x) for x in pipeline_cases.control_inputs(control_recipe(name)["config"]).values()]
    down, middle = load(name)(*inputs, return_dict=False)
    unet = load(CONTROL_NETS[name][0]).unet
    outputs = {f"down_block_{i}": residual for i, residual in enumerate(down)}
    outputs["mid_block_additional_residual"] = middle
    outputs["out_sample"] = unet(
        *inputs[:3], down_block_additional_residuals=down, mid_block_additional_residual=middle
    )[0]
    return {f"{name}/{key}": value.numpy() for key, value in outputs.items()}


def record_imaging(folder: Path) -> None:
    source = Image.fromarray(photograph(37, 29))
    pictures = {"source": source}
    for way in ("nearest", "bilinear", "bicubic", "lanczos"):
        pictures[way] = source.resize((50, 13), Image.Resampling[way.upper()])
    for deviation in (1.5, 40):
        pictures[f"blur-{deviation}"] = source.filter(ImageFilter.GaussianBlur(deviation))
    for low, high in ((100, 200), (25, 50)):
        pictures[f"canny-{low}"] = Image.fromarray(cv2.Canny(np.asarray(source), low, high)).convert("RGB")
    folder.mkdir(exist_ok=True)
    for name, picture in pictures.items():
        picture.save(folder / f"{name}.png", optimize=True)


def record(out: Path) -> None:
    record_imaging(out / "imaging")
    recipes = {name: control_recipe(name) for name in CONTROL_NETS}
    (out / "control-nets.json.xz").write_bytes(lzma.compress(json.dumps(recipes).encode()))
    for name in ("control-sd1", "control-sd2"):  # diffusers has no original names for those of SDXL
        check_original_names(name)
    arrays = record_networks("control-sd1") | record_networks("shuffling")
    arrays |= {name: paint(case) for name, case in CASES.items() if not case.rounds_midway}
    np.savez_compressed(out / "pipelines.npz", allow_pickle=False, **arrays)


if __name__ == "__main__":
    record(ROOT / "tests/reference")
