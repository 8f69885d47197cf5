"""Whole runs of a sampler, in diffusers or k-diffusion, on a stand-in for the UNet."""

import contextlib
import functools
import importlib
import importlib.util
import inspect
import math
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any
from unittest import mock

import diffusers
import numpy as np
import torch
from diffusers.schedulers import AysSchedules
from scipy import stats
from torch import Tensor

SEED, SHAPE = 7, (1, 1, 2, 3)

SD = {
    "beta_schedule": "scaled_linear",
    "beta_start": 0.00085,
    "beta_end": 0.012,
    "steps_offset": 1,
    "set_alpha_to_one": False,
}
TO_FLOOR = {"final_sigmas_type": "sigma_min"}
IN_DIFFUSERS: dict[str, tuple[str, dict[str, Any]]] = {
    "euler": ("EulerDiscrete", {}),
    "euler_a": ("EulerAncestralDiscrete", {}),
    "heun": ("HeunDiscrete", {}),
    "lms": ("LMSDiscrete", {}),
    "dpm2": ("KDPM2Discrete", {}),
    "dpm2_a": ("KDPM2AncestralDiscrete", {}),
    "dpm++sde": ("DPMSolverSDE", {}),
    "dpm++2m": ("DPMSolverMultistep", {}),
    "dpm++2m_sde": ("DPMSolverMultistep", {"algorithm_type": "sde-dpmsolver++"}),
    "dpm++2m_sde_heun": ("DPMSolverMultistep", {"algorithm_type": "sde-dpmsolver++", "solver_type": "heun"}),
    "dpm-solver": ("DPMSolverMultistep", {"algorithm_type": "dpmsolver", **TO_FLOOR}),
    "dpm-solver++": ("DPMSolverMultistep", TO_FLOOR),
    "unipc": ("UniPCMultistep", {}),
    "ddim": ("DDIM", {"clip_sample": False}),
    "pndm": ("PNDM", {"skip_prk_steps": True}),
    "lcm": ("LCM", {}),
    "tcd": ("TCD", {}),
}
IN_K_DIFFUSION = {
    "euler": "euler",
    "euler_a": "euler_ancestral",
    "heun": "heun",
    "lms": "lms",
    "dpm2": "dpm_2",
    "dpm2_a": "dpm_2_ancestral",
    "dpm++2s_a": "dpmpp_2s_ancestral",
    "dpm++sde": "dpmpp_sde",
    "dpm++2m": "dpmpp_2m",
    "dpm++2m_sde": "dpmpp_2m_sde",
    "dpm++2m_sde_heun": "dpmpp_2m_sde",
    "dpm++3m_sde": "dpmpp_3m_sde",
}


@dataclass
class Case:
    sampler: str
    schedule: str | None = None
    config: dict[str, Any] = field(default_factory=dict)  # what the model's scheduler changes in SD
    options: dict[str, Any] = field(default_factory=dict)
    steps: tuple[int, ...] = (2, 5, 20, 50)


@functools.cache
def k_diffusion() -> Any:
    """Its samplers and model wrappers, without the package's __init__ or torchvision, which only its training needs."""
    spec = importlib.util.find_spec("k_diffusion")
    assert spec, "install tools/requirements-samplers.txt"
    package = importlib.util.module_from_spec(spec)
    with mock.patch.dict(sys.modules, {"k_diffusion": package, "torchvision.transforms": mock.Mock()}):
        importlib.import_module("k_diffusion.utils")
    sys.modules["k_diffusion"] = package
    importlib.import_module("k_diffusion.external")
    return package


def stand_in(x: Tensor, timestep: Any) -> Tensor:
    """Non-linear, mixes the elements, and notices a timestep that is off by one."""
    t, u = float(timestep), x.double().flatten()
    return ((1 - math.exp(-0.05 - t / 200)) * u + 0.3 * math.cos(t / 40) * u.roll(-1).tanh()).to(x.dtype).view(x.shape)


class BrownianPath:
    """In place of a Brownian tree: a path in falling sigma that draws each new increment from the generator."""

    def __init__(self, generator: Any) -> None:
        self.generator, self.start, self.reached, self.total = generator, math.inf, 0.0, torch.zeros(SHAPE)

    def __call__(self, start: Any, end: Any) -> Tensor:
        if float(start) != self.start:
            self.start, self.reached, self.total = float(start), float(start), torch.zeros(SHAPE)
        self.total = self.total + math.sqrt(self.reached - float(end)) * torch.randn(SHAPE, generator=self.generator)
        self.reached = float(end)
        return self.total / math.sqrt(self.start - self.reached)


def scheduler_for(sampler: str, schedule: str | None, settings: dict[str, Any]) -> Any:
    """A schedule that is none of diffusers' is left to the settings."""
    name, fixed = IN_DIFFUSERS[sampler]
    config = {key: value for key, value in (settings | fixed).items() if value is not None}
    if schedule in ("linspace", "leading", "trailing"):
        config["timestep_spacing"] = schedule
    elif schedule in ("karras", "exponential", "beta"):
        config[f"use_{schedule}_sigmas"] = True
    return getattr(diffusers, f"{name}Scheduler").from_config(config)


def make_scheduler(case: Case, steps: int, sampler: str) -> Any:
    options = case.options
    config = SD | case.config | options.get("override", {})
    config |= {key: options[key] for key in ("solver_order", "solver_type", "lower_order_final") if key in options}
    if "thresholding" in options:
        config |= {
            "thresholding": True,
            "dynamic_thresholding_ratio": options["thresholding"],
            "sample_max_value": 1e30,
        }
    scheduler = scheduler_for(sampler, case.schedule, config)
    if "sigmas" in options:
        scheduler.set_timesteps(sigmas=options["sigmas"])
    elif case.schedule == "ays":
        table = "sigmas" if sampler == "euler" else "timesteps"
        model = "StableDiffusionXL" if options.get("xl") else "StableDiffusion"
        scheduler.set_timesteps(**{table: AysSchedules[model + table.title()]})
    else:
        scheduler.set_timesteps(steps)
    return scheduler


@contextlib.contextmanager
def in_double_precision(scheduler: Any) -> Iterator[None]:
    """Keeps a step from narrowing the latents, and its noise as it would have been."""

    def draw(shape: Any, generator: Any, **_: Any) -> Tensor:
        return torch.randn(shape, generator=generator)

    module = sys.modules[type(scheduler).__module__]
    with mock.patch.object(torch, "float32", torch.float64), mock.patch.object(module, "randn_tensor", draw):
        yield


def run_diffusers(case: Case, steps: int, generator: Any) -> Tensor:
    scheduler, options = make_scheduler(case, steps, case.sampler), case.options
    extra = {"eta": options["eta"]} if "eta" in options else {}
    if case.sampler == "lms":
        extra["order"] = options.get("solver_order", 4)
    elif case.sampler == "dpm++sde":
        scheduler.noise_sampler = BrownianPath(generator)
    elif "generator" in inspect.signature(scheduler.step).parameters:
        extra["generator"] = generator

    first = options.get("first", 0) * scheduler.order
    timesteps = scheduler.timesteps[first : options["end"] * scheduler.order if "end" in options else None]
    if hasattr(scheduler, "set_begin_index"):
        scheduler.set_begin_index(first)
    noise = torch.randn(SHAPE, generator=generator)
    x = (
        scheduler.add_noise(torch.full(SHAPE, 0.5), noise, timesteps[:1])
        if first
        else noise * scheduler.init_noise_sigma
    )
    # Euler's step takes two numbers of the size of sigma from each other. Where that is in the thousands, diffusers'
    # own rounding is 4e-4 of the result, so its code is run in double precision.
    precise = case.sampler in ("euler", "euler_a") and scheduler.sigmas[0] > 1000
    if precise:
        x, scheduler.sigmas = x.double(), scheduler.sigmas.double()
    for index, t in enumerate(timesteps, first):
        if "dpm-solver" in case.sampler and scheduler.sigmas[index] == scheduler.sigmas[index + 1]:
            break  # a last step of zero length, which would give NaN
        predicted = stand_in(scheduler.scale_model_input(x, t), t)
        with in_double_precision(scheduler) if precise else contextlib.nullcontext():
            x = scheduler.step(predicted, t, x, **extra).prev_sample
    return x


def a1111_sigmas(model: Any, schedule: str | None, steps: int) -> Tensor:
    """k-diffusion has four of these. The others are A1111's own, and are restated here from their definitions."""
    sampling, low, high = k_diffusion().sampling, model.sigma_min.item(), model.sigma_max.item()
    if schedule in ("linspace", "normal"):
        return model.get_sigmas(steps)
    if schedule in ("karras", "exponential", "polyexponential"):
        return getattr(sampling, f"get_sigmas_{schedule}")(steps, low, high)
    if schedule == "kl_optimal":
        return torch.linspace(math.atan(high), math.atan(low), steps + 1).tan()
    table = np.log([*AysSchedules["StableDiffusionSigmas"][:-1], 0.029])
    sigmas = {
        "sgm_uniform": model.t_to_sigma(torch.linspace(999, 0, steps + 1)[:-1]),
        "simple": model.sigmas.flip(0)[[int(i * (1000 / steps)) for i in range(steps)]],
        "ddim": model.sigmas[1 :: 1000 // steps].flip(0),
        "beta": low + (high - low) * stats.beta.ppf(np.linspace(1, 0, steps), 0.6, 0.6),
        "ays": np.exp(np.interp(np.linspace(0, 10, steps), np.arange(11), table)),
    }[str(schedule)]
    return sampling.append_zero(torch.as_tensor(sigmas).float())


def run_k_diffusion(case: Case, steps: int, generator: Any) -> Tensor:
    external, options = k_diffusion().external, case.options
    euler = make_scheduler(Case("euler", None if options.get("a1111") else case.schedule, case.config), steps, "euler")
    if case.config.get("prediction_type") == "v_prediction":
        model = external.DiscreteVDDPMDenoiser(stand_in, euler.alphas_cumprod, quantize=False)
    else:
        model = external.DiscreteEpsDDPMDenoiser(stand_in, euler.alphas_cumprod, quantize=False)
    if options.get("a1111"):
        drops = case.sampler in ("dpm2", "dpm2_a", "dpm++3m_sde")
        sigmas = a1111_sigmas(model, case.schedule, steps + drops)
        sigmas = torch.cat([sigmas[:-2], sigmas[-1:]]) if drops else sigmas
        spread = sigmas[0]
    else:
        sigmas, spread = euler.sigmas, euler.init_noise_sigma

    # Its multistep SDE samplers crash on a single step, which they define as Euler's.
    name = "euler" if steps == 1 and "m_sde" in case.sampler else IN_K_DIFFUSION[case.sampler]
    sample = getattr(k_diffusion().sampling, f"sample_{name}")
    extra = {"eta": options["eta"]} if "eta" in options else {}
    if "noise_sampler" in inspect.signature(sample).parameters:
        extra["noise_sampler"] = (
            BrownianPath(generator) if "sde" in case.sampler else lambda *_: torch.randn(SHAPE, generator=generator)
        )
    if case.sampler.endswith("_heun") and steps > 1:
        extra["solver_type"] = "heun"
    return sample(model, torch.randn(SHAPE, generator=generator) * spread, sigmas, disable=True, **extra)


def run(case: Case, steps: int) -> list[float]:
    """The final latents. After diffusers', the generator's next number follows, which shows how much was drawn."""
    generator = torch.Generator("cpu").manual_seed(SEED)
    if case.options.get("a1111") or case.sampler not in IN_DIFFUSERS:
        return list(run_k_diffusion(case, steps, generator).flatten().tolist())
    latents = run_diffusers(case, steps, generator)
    return [*latents.flatten().tolist(), torch.randn(1, generator=generator).item()]


def variance_with_brownian_tree(sampler: str, steps: int) -> float:
    """What k-diffusion, with its own noise, makes of data that are unit Gaussian, on the Karras schedule."""
    sampling = k_diffusion().sampling
    sigmas = make_scheduler(Case("euler", "karras"), steps, "euler").sigmas
    torch.manual_seed(SEED)
    sample = getattr(sampling, f"sample_{IN_K_DIFFUSION[sampler]}")
    x = sample(lambda x, sigma: x / (1 + sigma**2), torch.randn(1, 200_000) * sigmas[0], sigmas, disable=True)
    return float(x.var())
