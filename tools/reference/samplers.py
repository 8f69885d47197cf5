"""Records what the samplers of diffusers and k-diffusion give, for tests/unit/test_sampling.c.

python -m tools.reference.samplers
"""

import json
import math
import warnings
from collections.abc import Iterator
from dataclasses import asdict
from itertools import product
from typing import Any

import diffusers

from tools.reference.sampler_runs import IN_DIFFUSERS, IN_K_DIFFUSION, SD, SEED, Case, run, variance_with_brownian_tree
from tools.seeded import ROOT

OUT = ROOT / "tests/reference"
SPACINGS, CURVES = ("linspace", "leading", "trailing"), ("karras", "exponential", "beta")
A1111_ONLY = ("polyexponential", "sgm_uniform", "kl_optimal", "simple", "normal", "ddim", "ays")
V, SAMPLE = {"prediction_type": "v_prediction"}, {"prediction_type": "sample"}
FEW = (5, 20)


def schedules_of(sampler: str) -> tuple[str, ...]:
    """Those that its reference has."""
    if sampler in ("lcm", "tcd"):
        return ("lcm",)
    return SPACINGS if sampler in ("euler_a", "ddim", "pndm") else SPACINGS + CURVES


def every_sampler() -> Iterator[Case]:
    for sampler in IN_DIFFUSERS | IN_K_DIFFUSION:
        for schedule in schedules_of(sampler):
            from_the_top = schedule in ("trailing", "lcm")
            yield Case(sampler, schedule, steps=(1, 2, 5, 20, 48, 50) if from_the_top else (2, 5, 20, 50))
        usual = "lcm" if sampler in ("lcm", "tcd") else "trailing"
        yield Case(sampler, usual, V, steps=(1, 2, 5, 20, 50))
        if sampler in IN_DIFFUSERS and sampler not in ("euler_a", "dpm2", "dpm2_a", "dpm++sde", "pndm"):
            yield Case(sampler, usual, SAMPLE, steps=(1, 2, 5, 20, 50))
    yield Case("pndm", "linspace", V)


def solver_options() -> Iterator[Case]:
    for order in (1, 2, 3):
        yield Case("lms", "linspace", options={"solver_order": order})
    for sampler, order, kind in product(("dpm-solver", "dpm-solver++"), (1, 2, 3), ("midpoint", "heun")):
        options = {"solver_order": order, "solver_type": kind}
        for config in ({}, V, SAMPLE):
            yield Case(sampler, None, config, options)
            yield Case(sampler, None, config, options | {"thresholding": 0.995}, FEW)
        yield Case(sampler, "karras", {}, options, (14, 15))
        yield Case(sampler, None, {}, options | {"lower_order_final": False}, (2, 5, 14))
        yield Case(sampler, "trailing", {}, options | {"thresholding": 0.7}, (1, 5))
    for order, schedule in product((1, 3), ("linspace", "karras")):
        yield Case("unipc", schedule, options={"solver_order": order})
    yield Case("unipc", options={"solver_order": 3, "lower_order_final": False, "end": 4}, steps=(5,))
    yield Case("dpm++2m", "karras", options={"solver_type": "heun"})
    for sampler in ("dpm++2m", "unipc"):
        yield Case(sampler, "karras", options={"thresholding": 0.9}, steps=FEW)
    for eta in (0.5, 1.0):
        for schedule in SPACINGS:
            yield Case("ddim", schedule, options={"eta": eta})
    for eta in (0.0, 0.1, 1.0):
        yield Case("tcd", options={"eta": eta})


def models() -> Iterator[Case]:
    for spacing in ("leading", "trailing"):
        own = {"timestep_spacing": spacing}
        for sampler in ("euler", "euler_a", "heun", "lms", "unipc", "ddim", "pndm"):
            yield Case(sampler, None, own, steps=FEW)
        for sampler, schedule in product(("euler", "dpm2", "dpm++2m"), (*CURVES, "linspace")):
            yield Case(sampler, schedule, own, steps=FEW)
    trained = [round(0.002 + 0.1 * (i / 59) ** 2, 5) for i in range(60)]
    for sampler, schedule in (("euler", "linspace"), ("dpm++2m", "karras"), ("ddim", "leading"), ("pndm", "leading")):
        configs: list[dict[str, Any]] = [
            {"steps_offset": 0},
            {"set_alpha_to_one": True},
            {"set_alpha_to_one": None},
            {"beta_schedule": "linear", "beta_start": 0.0001, "beta_end": 0.02},
            {"beta_schedule": "squaredcos_cap_v2"} | V,
            {"trained_betas": trained, "num_train_timesteps": 60},
        ]
        for config in configs:
            yield Case(sampler, schedule, config, steps=FEW)
        override = {"beta_start": 0.002, "beta_end": 0.02, "num_train_timesteps": 500}
        yield Case(sampler, schedule, options={"override": override}, steps=FEW)
    zero_snr = {"rescale_betas_zero_snr": True}
    for sampler in ("euler", "euler_a", "dpm++2m", "dpm++2m_sde", "unipc", "ddim"):
        yield Case(sampler, "trailing", V | zero_snr, steps=(1, 2, 5, 20, 50))
    yield Case("dpm++2m", "karras", V, {"override": zero_snr})
    for sampler in ("lcm", "tcd"):
        yield Case(sampler, None, V | zero_snr, steps=FEW)
        yield Case(sampler, None, {"original_inference_steps": 100, "timestep_scaling": 0.01}, steps=FEW)


def other_levels() -> Iterator[Case]:
    for sampler, xl in product(("euler", "dpm++2m"), (False, True)):
        yield Case(sampler, "ays", options={"xl": xl}, steps=(10,))
    for sigmas in ([20, 7.5, 2, 0.6, 0.01, 0], [3, 1, 0.5]):
        yield Case("euler", options={"sigmas": sigmas}, steps=(len(sigmas) - 1,))
    for sampler in IN_DIFFUSERS.keys() - {"lms", "pndm"}:  # diffusers starts these two wrongly in a stretch
        schedule = "lcm" if sampler in ("lcm", "tcd") else "leading"
        yield Case(sampler, schedule, options={"first": 3}, steps=FEW)
    for sampler in ("euler", "heun", "lms", "dpm++2m"):
        yield Case(sampler, "karras", options={"end": 4}, steps=FEW)


def as_a1111() -> Iterator[Case]:
    for sampler in IN_K_DIFFUSION:
        for schedule in ("linspace", "karras", "exponential"):
            yield Case(sampler, schedule, {"timestep_spacing": "leading"}, {"a1111": True})
        yield Case(sampler, "linspace", V, {"a1111": True}, (1, 5))
        if "sde" in sampler or sampler.endswith("_a"):
            for eta in (0.0, 0.6):
                yield Case(sampler, "karras", options={"a1111": True, "eta": eta}, steps=FEW)
    for sampler, schedule in product(("euler", "dpm2"), (*A1111_ONLY, "beta")):
        yield Case(sampler, schedule, options={"a1111": True}, steps=(2, 5, 11, 30))


def row(case: Case) -> str:
    results = [[float(f"{x:.7g}") for x in run(case, steps)] for steps in case.steps]
    assert all(math.isfinite(x) for result in results for x in result), case
    fields = {key: value for key, value in asdict(case).items() if value}
    return json.dumps(fields | {"results": results}, separators=(",", ":"))


def main() -> None:
    warnings.simplefilter("ignore")
    diffusers.logging.set_verbosity_error()
    groups = every_sampler, solver_options, models, other_levels, as_a1111
    rows = ",\n".join(sorted(row(case) for group in groups for case in group()))
    variances = {name: variance_with_brownian_tree(name, 8) for name in ("dpm++sde", "dpm++2m_sde", "dpm++3m_sde")}
    head = json.dumps({"seed": SEED, "config": SD, "variances": variances})
    (OUT / "samplers.json").write_text(f'{head[:-1]}, "cases": [\n{rows}\n]}}\n')


if __name__ == "__main__":
    main()
