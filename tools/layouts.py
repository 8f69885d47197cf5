"""Weight files with the names and shapes of the published ones.

Their lists are not in the repository, and are looked for beside it: LAYOUTS/NAME.tsv has a line for each tensor, with
its name, its type and a shape such as 320x4x3x3, and CONFIGS/NAME is a published diffusers folder without its weights.
"""

import json
import math
from collections.abc import Callable, Mapping
from pathlib import Path

import numpy as np

from tools.seeded import ROOT, Array, weight

SHARED = ROOT.parent / "shared"
LAYOUTS, CONFIGS = SHARED / "checkpoint-layouts", SHARED / "model-configs"

# Each tensor's type, as safetensors spells it, and its shape.
Layout = dict[str, tuple[str, list[int]]]


def read(name: str) -> Layout:
    rows = (line.split("\t") for line in (LAYOUTS / f"{name}.tsv").read_text().splitlines())
    return {
        tensor: (kind.replace("-", "F16"), [] if shape == "scalar" else [int(size) for size in shape.split("x")])
        for tensor, kind, shape in rows
    }


def write(path: Path, layout: Layout, make: Callable[[str, list[int]], Array] | None = None) -> Path:
    """Writes one tensor at a time. Without `make`, the file is sparse, and takes no room beyond its header."""
    header: dict[str, Mapping[str, object]] = {}
    end = 0
    for name, (kind, shape) in layout.items():
        begin, end = end, end + math.prod(shape) * int(kind.lstrip("BFI")) // 8
        header[name] = {"dtype": kind, "shape": shape, "data_offsets": [begin, end]}
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file:
        file.write(len(text).to_bytes(8, "little") + text)
        if make:
            for name, (_, shape) in layout.items():
                file.write(make(name, shape).tobytes())
        file.truncate(8 + len(text) + end)
    return path


def write_seeded(path: Path, name: str) -> Path:
    """All in fp16, which the seeded values fit, to halve the room."""

    def make(tensor: str, shape: list[int]) -> Array:
        return np.arange(77, dtype=np.float16) if tensor.endswith("position_ids") else weight(tensor, shape or [1])

    return write(path, {tensor: ("F16", shape) for tensor, (_, shape) in read(name).items()}, make)
