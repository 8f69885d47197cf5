"""What it costs to put a LoRA of rank 32 on a model, and whether the steps are as fast afterwards."""

import re
import tempfile
from collections.abc import Iterator
from pathlib import Path

from tools import seeded
from tools.bench.engines import read_into_page_cache
from tools.bench.work import TURNS
from tools.program import gesso
from tools.setting_cases import kohya_layout, lora_tensors

RANK = 32
# The layers that kohya's trainer changes unless it is told otherwise.
LAYERS = {"unet": ("lora_unet", r"\.attentions\."), "text_encoder": ("lora_te", "self_attn|mlp")}


def write_lora(model: Path, path: Path) -> Path:
    layout: dict[str, list[int]] = {}
    for part, (prefix, pattern) in LAYERS.items():
        weights = gesso("inspect", model, "--part", part, "--weights")["parts"][0]["weights"]
        chosen = {w["name"]: w["shape"] for w in weights if w["role"] == "kernel" and re.search(pattern, w["name"])}
        layout |= kohya_layout(prefix, chosen, RANK)
    seeded.write_safetensors(path, lora_tensors(layout))
    return path


def figures(engine: Path) -> Iterator[tuple[str, str]]:
    with tempfile.TemporaryDirectory() as scratch:
        lora = write_lora(engine, Path(scratch, "lora.safetensors"))
        read_into_page_cache(engine)
        flags = ("bench", "-m", engine, "--runs", 2)
        turns = [(gesso(*flags), gesso(*flags, "--lora", lora)) for _ in range(TURNS)]
    before, after = (min(run["stages"]["guided step"]["least"] for run in runs) for runs in zip(*turns, strict=True))
    seconds = min(run["lora_seconds"] for _, run in turns)
    yield (
        f"apply a LoRA of rank {RANK}",
        f"{seconds / before:.3f} of a guided step ({seconds:.3f} s against {before:.3f} s)",
    )
    yield (
        "guided step with it against without",
        f"{after / before:.3f}x the time ({after:.3f} s against {before:.3f} s)",
    )
