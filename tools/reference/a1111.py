"""A1111's meanings of strength, masks, the refiner and the hires fix, with DPM++ 2M Karras on diffusers' networks.

A1111 itself is not run: this is written from a reading of its modules/processing.py and sd_samplers_*.py. It samples
the VAE's result with a generator that the seed does not reach, so the mean stands in for that.
"""

import itertools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from PIL import Image, ImageFilter
from torch import Tensor

from tools.pipeline_cases import HIRES_SCALE, HIRES_STRENGTH, Case, photograph, soft_mask
from tools.seeded import Array

ALPHAS = torch.cumprod(1 - torch.linspace(0.00085**0.5, 0.012**0.5, 1000).double() ** 2, 0)
SIGMAS = ((1 - ALPHAS) / ALPHAS).sqrt().numpy()


def karras(steps: int) -> list[float]:
    return [*(np.linspace(SIGMAS[-1] ** (1 / 7), SIGMAS[0] ** (1 / 7), steps) ** 7).tolist(), 0]


def denoised(pipe: Any, case: Case, x: Tensor, sigma: float, beside: list[Tensor]) -> Tensor:
    p, added = case.picture, {}
    if "XL" in type(pipe).__name__:
        positive, negative, *pooled = pipe.encode_prompt(p.prompt, negative_prompt=p.negative)
        size = [8.0 * x.shape[2], 8.0 * x.shape[3]]
        ends: list[list[float]] = [size, size] if pipe.text_encoder else [[2.5], [6]]
        ids = torch.tensor([[*size, 0, 0, *end] for end in ends])
        added = {"text_embeds": torch.cat(pooled[::-1]), "time_ids": ids}
    else:
        positive, negative = pipe.encode_prompt(p.prompt, "cpu", 1, True, p.negative)
    timestep = torch.tensor(np.interp(math.log(sigma), np.log(SIGMAS), np.arange(1000)), dtype=torch.float32)
    sample = torch.cat([x / math.hypot(sigma, 1), *beside], 1).repeat(2, 1, 1, 1)
    without, prompted = pipe.unet(sample, timestep, torch.cat([negative, positive]), added_cond_kwargs=added).sample
    result: Tensor = x - sigma * (without + p.guidance * (prompted - without))
    return result


def solve(denoise: Callable[[Tensor, float], Tensor], x: Tensor, sigmas: list[float]) -> Tensor:
    before, last_length = None, 0.0
    for sigma, following in itertools.pairwise(sigmas):
        now = aim = denoise(x, sigma)
        length = math.log(sigma / following) if following else math.inf
        if before is not None and following:
            aim = now + (now - before) * length / (2 * last_length)
        x = torch.lerp(aim, x, following / sigma)
        before, last_length = now, length
    return x


def filled(picture: Array, mask: Array) -> Array:
    opaque = Image.fromarray(picture).convert("RGBA").convert("RGBa")
    kept = Image.composite(opaque, Image.new("RGBa", opaque.size), Image.fromarray(255 - mask))
    result = Image.new("RGBA", opaque.size)
    for deviation in (256, 64, 16, 16, 4, 4, 4, 4, 2, 2, 0):
        result = Image.alpha_composite(result, kept.filter(ImageFilter.GaussianBlur(deviation)).convert("RGBA"))
    return np.array(result)[..., :3]


def paint(case: Case, load: Callable[[str], Any]) -> Array:
    pipe, p = load(case.family), case.picture
    clean = torch.zeros(1, 4, p.height // 8, p.width // 8)
    repainted, sigmas = torch.ones(1), karras(p.steps)
    beside: list[Tensor] = []

    def noise_like(x: Tensor) -> Tensor:
        return torch.randn(x.shape, generator=torch.manual_seed(p.seed))

    def encode(pixels: Tensor) -> Any:
        return pipe.vae.encode(pixels).latent_dist.mean * pipe.vae.config.scaling_factor

    def denoise(x: Tensor, sigma: float) -> Tensor:
        done = (999 - np.abs(SIGMAS - sigma).argmin()) / 1000
        painter = load("refiner") if case.refiner_at and done >= case.refiner_at else pipe
        result = denoised(painter, case, x, sigma, beside)
        return torch.lerp(clean, result, repainted) if case.masked else result

    if case.given:
        given = filled(photograph(*case.given), soft_mask(*case.given)) if case.fill else photograph(*case.given)
        pixels = torch.from_numpy(given).movedim(2, 0)[None] / 127.5 - 1
        clean = encode(pixels)
        sigmas = sigmas[p.steps - int(min(case.strength or 1, 0.999) * p.steps) - 1 :]
    if case.given and case.masked:
        mask = soft_mask(*case.given)
        repainted = torch.from_numpy(np.array(Image.fromarray(mask).resize((p.width // 8, p.height // 8))) / 255)
        repainted, marked = repainted.float().round(), (torch.from_numpy(mask) / 255).round()[None, None]
        if pipe.unet.config.in_channels == 9:
            beside = [torch.nn.functional.interpolate(marked, clean.shape[2:]), encode(pixels * (1 - marked))]
        if case.fill in ("noise", "nothing"):
            clean = torch.lerp(clean, noise_like(clean) * (case.fill == "noise"), repainted)
    x = torch.lerp(clean, solve(denoise, clean + noise_like(clean) * sigmas[0], sigmas), repainted)
    if case.hires:
        x = torch.nn.functional.interpolate(x, [int(side * HIRES_SCALE) for side in x.shape[2:]], mode="bilinear")
        sigmas = karras(int(p.steps / HIRES_STRENGTH))[-p.steps - 1 :]
        x = solve(denoise, x + noise_like(x) * sigmas[0], sigmas)
    return np.asarray(x)
