"""What is timed: one piece of work, on a full-size model with seeded weights."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from tools.seeded import CACHE, Array, values

PROMPT, STEPS = "a red house on a green hill at sunset", 20
TURNS = 3  # of each runtime, in a comparison


@dataclass(frozen=True)
class Work:
    kind: str  # "guided step", "step", "steered step" (guided, with a ControlNet), "decode" or "encode"
    width: int = 512
    height: int = 512
    model: str = "sd15"
    precision: str = "fp16"  # of gesso's engine

    def __str__(self) -> str:
        return f"{self.model} {self.kind} {self.width}x{self.height}"

    @property
    def folder(self) -> Path:
        return CACHE / "seeded" / self.model

    @property
    def engine(self) -> Path:
        return self.folder.with_suffix(".gesso" if self.precision == "fp16" else f".{self.precision}.gesso")

    @property
    def control_net(self) -> Path:
        return self.folder.with_name(f"{self.model}-control")

    def inputs(self) -> list[Array]:
        cells = self.height // 8, self.width // 8
        if self.kind == "decode":
            return [values("latents", (1, 4, *cells))]
        if self.kind == "encode":
            return [values("pixels", (1, 3, self.height, self.width)) / 2]
        batch = 1 if self.kind == "step" else 2
        shapes: list[tuple[int, ...]] = [(77, 768)] if self.model == "sd15" else [(77, 2048), (1280,), (6,)]
        conditions = [values("condition", (batch, *shape)) for shape in shapes]
        if self.kind == "steered step":  # the peer encodes it once, as gesso does: only its result is an input here
            conditions.append(values("encoded hint", (1, 320, *cells)))
        return [values("sample", (batch, 4, *cells)), np.array([500], np.float32), *conditions]


STEP, DECODE = Work("guided step"), Work("decode")
