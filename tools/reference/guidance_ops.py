"""Dynamic thresholding and guidance rescale in diffusers and PyTorch, as cases in the form of tools.reference.ops."""

from collections.abc import Iterator

import torch
from diffusers import DPMSolverMultistepScheduler
from diffusers.pipelines.stable_diffusion.pipeline_stable_diffusion import rescale_noise_cfg

from tools.reference.ops import case, sample


def guidance_cases() -> Iterator[str]:
    x, like = sample("x", 2, 3, 7), sample("like", 2, 3, 7) / 2 + 1
    x[1] /= 4  # so that the floor decides for one item, and the quantile for the other
    for ratio in (0.0, 0.8125, 1.0):
        scheduler = DPMSolverMultistepScheduler(dynamic_thresholding_ratio=ratio, sample_max_value=1e30)
        yield case("threshold", "", scheduler._threshold_sample(x), x=x, quantile_and_floor=torch.tensor([ratio, 1]))
    for floor in (0.125, 1.5):  # diffusers' is always 1
        limit = x.abs().flatten(1).quantile(0.5625, 1).clamp(min=floor).view(-1, 1, 1)
        yield case(
            "threshold", "", x.clamp(-limit, limit) / limit, x=x, quantile_and_floor=torch.tensor([0.5625, floor])
        )
    for amount in (0.0, 0.75, 1.0):
        y = rescale_noise_cfg(x, like, amount)
        yield case("rescale_guidance", "", y, x=x, like=like, amount=torch.tensor([amount]))
