"""The samplers, prompts and add-ons on which gesso is compared with diffusers. None of it needs PyTorch."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from tools.cases import FAMILY_PICTURE, Picture
from tools.seeded import Array, values

SMALL = replace(FAMILY_PICTURE, steps=2)


@dataclass(frozen=True)
class Run:
    """One setting as gesso's flags, and as diffusers' scheduler config and call."""

    sampler: str
    schedule: str = "automatic"
    flags: tuple[object, ...] = ()
    config: dict[str, Any] = field(default_factory=dict)
    call: dict[str, Any] = field(default_factory=dict)
    family: str = "tiny"
    steps: int = 5
    guidance: float = 7

    @property
    def picture(self) -> Picture:
        return replace(SMALL, sampler=self.sampler, schedule=self.schedule, steps=self.steps, guidance=self.guidance)


PURE_NOISE = {"rescale_betas_zero_snr": True, "prediction_type": "v_prediction"}
RUNS = {
    **{name: Run(name) for name in ("euler_a", "heun", "lms", "unipc", "ddim", "pndm", "lcm", "dpm-solver")},
    "dpm2_a": Run("dpm2_a", "karras"),
    "dpm++2m_sde": Run("dpm++2m_sde", "exponential"),
    "leading": Run("euler", "leading"),
    "sdxl-heun": Run("heun", family="sdxl", steps=3),
    "tcd": Run("tcd", call={"eta": 0.3}),
    "eta": Run("ddim", flags=("--eta", 0.6), call={"eta": 0.6}),
    "solver": Run(
        "dpm-solver++",
        flags=("--solver-order", 3, "--solver-type", "heun", "--no-lower-order-final"),
        config={"solver_order": 3, "solver_type": "heun", "lower_order_final": False},
    ),
    "thresholding": Run(
        "dpm-solver++",
        flags=("--threshold-ratio", 0.9),
        config={"thresholding": True, "dynamic_thresholding_ratio": 0.9, "sample_max_value": 1e30},
    ),
    "betas": Run(
        "euler",
        flags=("--beta-start", 0.001, "--beta-end", 0.02, "--train-timesteps", 500),
        config={"beta_start": 0.001, "beta_end": 0.02, "num_train_timesteps": 500},
    ),
    "sigmas": Run("euler", flags=("--sigmas", "14.6,3,0.7,0"), call={"sigmas": [14.6, 3.0, 0.7, 0.0]}),
    "zero-snr": Run(
        "ddim",
        "trailing",
        ("--prediction", "v", "--zero-terminal-snr", "--guidance-rescale", 0.7),
        PURE_NOISE,
        {"guidance_rescale": 0.7},
    ),
    "marked": Run("dpm++2m", "trailing", ("--prediction", "v", "--zero-terminal-snr"), PURE_NOISE, family="sdxl"),
    "turbo": Run("euler_a", "trailing", family="sdxl", steps=4, guidance=1),
    "distilled": Run("lcm", family="lcm", steps=4),
}

# A prompt as the text encoder should see it: chunks, each of pieces with their weights.
Chunks = list[list[tuple[str, float]]]


@dataclass(frozen=True)
class Reading:
    typed: str
    steps: list[Chunks]  # the last holds for the rest of the run
    negative: str = "blurry"
    negative_steps: list[Chunks] = field(default_factory=lambda: [plain("blurry")])
    flags: tuple[object, ...] = ()
    family: str = "tiny"

    @property
    def picture(self) -> Picture:
        return replace(SMALL, prompt=self.typed, negative=self.negative, steps=4, sampler="ddim", schedule="automatic")


def plain(*chunks: str) -> Chunks:
    return [[(chunk, 1)] for chunk in chunks]


EMBEDDING, EMBEDDING_VECTORS = "mystyle", 3
EMPHASIS = r"a ((red)) [house] on (a (hill):1.5) \(far\)"
EMPHASISED = [("a", 1), ("red", 1.21), ("house", 1 / 1.1), ("on", 1), ("a", 1.5), ("hill", 1.65), ("(far)", 1)]
READINGS = {
    "emphasis": Reading(EMPHASIS, [[EMPHASISED]], "(blurry:0.5) dark", [[[("blurry", 0.5), ("dark", 1)]]]),
    "sdxl-emphasis": Reading(f"{EMPHASIS} BREAK sky", [[EMPHASISED, [("sky", 1)]]], family="sdxl"),
    "unbalanced": Reading("a (red house] :)) [", [[[("a", 1), ("red house] :", 1.1), (") [", 1)]]]),
    "plain": Reading(
        "a (red:1.5) [a|b] BREAK <lora:x:1>", [plain("a (red:1.5) [a|b] BREAK <lora:x:1>")], flags=("--plain-prompt",)
    ),
    "near-comma": Reading("red " * 55 + ", " + "sky " * 25, [plain("red " * 55 + ",", "sky " * 25)]),
    "far-comma": Reading("red " * 54 + ", " + "sky " * 25, [plain("red " * 54 + ", " + "sky " * 20, "sky " * 5)]),
    "many-chunks": Reading(" BREAK ".join("abcdefghij"), [plain(*"abcdefghij")]),
    "own-lengths": Reading("a BREAK b BREAK c", [plain(*"abc")], "d BREAK e", [plain(*"de")], ("--compat", "a1111")),
    "edits": Reading(
        "a [red:blue:0.5] [house|tent] [BREAK sky:3]",
        [plain("a red house", ""), plain("a red tent", ""), plain("a blue house", ""), plain("a blue tent", "sky")],
        "[dark::1] blurry",
        [plain("dark blurry"), plain("blurry")],
    ),
    "sdxl-edits": Reading("a [red:blue:1] house", [plain("a red house"), plain("a blue house")], family="sdxl"),
    **{
        f"{family}-embedding": Reading(
            "a (MyStyle:1.2), mystyles", [[[("a", 1), (EMBEDDING, 1.2), (", mystyles", 1)]]], family=family
        )
        for family in ("tiny", "sd2", "sdxl")
    },
    "whole-embedding": Reading("red " * 73 + "mystyle sky", [[[("red " * 73, 1)], [(EMBEDDING, 1), ("sky", 1)]]]),
}


def embedding_vectors(width: int) -> Array:
    return np.asarray(values(EMBEDDING, (EMBEDDING_VECTORS, width)) * width**-0.5, np.float16)


# Each case's family, and its files with their strengths. The files' names and shapes are recorded with the results.
LORAS: dict[str, tuple[str, dict[str, float]]] = {
    "kohya": ("sd1", {"kohya": 0.8}),
    "locon": ("sd1", {"locon": -0.5}),
    "peft": ("sd1", {"peft": 1.5}),
    "older": ("sd1", {"older": 1}),
    "dotted": ("sd1", {"dotted": 1}),
    "dora": ("sd1", {"dora": 1}),
    "two": ("sd1", {"kohya": 0.5, "peft": 0.25}),
    "sd2": ("sd2", {"sd2": 1}),
    "sdxl": ("sdxl", {"sdxl": 0.7}),
    **{kind: ("tiny", {kind: 0.7}) for kind in ("tucker", "loha", "loha-tucker", "lokr", "lokr-factors")},
    **{kind: ("tiny", {kind: 1}) for kind in ("dora-outputs", "dora-inputs", "loha-dora")},
}
LORA_NOTES = {
    "peft": {"lora_adapter_metadata": '{"unet.r": 5, "unet.lora_alpha": 2, "unet.target_modules": ["to_q", "to_v"]}'}
}


def lora_tensor(name: str, shape: Sequence[int]) -> Array:
    if name.endswith(".alpha"):
        return np.array(3, np.float16)
    noise = values(name, shape)
    if "dora_scale" in name or "magnitude" in name:
        return (1 + 0.1 * noise).astype(np.float16)
    spread: float = math.prod(shape[1:]) ** -0.5 * (0.5 if ".lora" in name or "_lora" in name else 1)
    return (noise * spread).astype(np.float16)


def lora_tensors(layout: Mapping[str, Sequence[int]]) -> dict[str, Array]:
    return {name: lora_tensor(name, shape) for name, shape in layout.items()}


def kohya_layout(prefix: str, weights: Mapping[str, Sequence[int]], rank: int) -> dict[str, list[int]]:
    """A LoRA for each of these weights, as kohya's trainer names it."""
    layout = {}
    for name, (outputs, inputs, *taps) in weights.items():
        layer = f"{prefix}_{name.removesuffix('.weight').replace('.', '_')}"
        layout[f"{layer}.lora_down.weight"] = [rank, inputs, *taps]
        layout[f"{layer}.lora_up.weight"] = [outputs, rank, *[1] * len(taps)]
        layout[f"{layer}.alpha"] = []
    return layout
