"""Full-size SD 1.5 from each of PyTorch's exporters beside the native one, and what an export costs."""

import os
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path

from tools.bench.engines import read_into_page_cache
from tools.bench.work import STEP
from tools.exported import exported
from tools.program import gesso
from tools.seeded import CACHE

STAGES = {"guided step": "--runs 2", "vae_decoder": "--runs 3 --part vae_decoder --shapes latent_sample:1x4x64x64"}
STYLES = {"traced": "the tracing exporter", "dynamo": "the newer exporter"}


def time_on_one_core(stage: str, flags: str, engine: Path) -> float:
    """The rivals share a core at the same time, since a machine's pace swings by more than they differ. Each has more
    to do after the run that counts, so that run has an equal share throughout."""
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    result = gesso("bench", "-m", engine, "-t", 1, "--warmup", 0, *flags.split())
    return float(result["stages"][stage]["median"])


def importing() -> Iterator[tuple[str, str]]:
    for style, maker in STYLES.items():
        folder, engine = exported(style, STEP.folder), replace(STEP, model=f"sd15-{style}").engine
        read_into_page_cache(*folder.rglob("*.*"))
        result = gesso("compile", "-m", folder, "-o", engine)
        yield f"compile from {maker}", f"{result['seconds']:.1f} s, {result['peak_memory'] / 1e9:.2f} GB"
        flags = ("--part", "unet", "--shapes", "sample:2x4x16x24", "--warmup", 0, "--runs", 1)
        yield f"bind the UNet from {maker}", f"{gesso('bench', '-m', engine, *flags)['bind_seconds'] * 1e3:.0f} ms"
    engines = [STEP.engine, *(replace(STEP, model=f"sd15-{style}").engine for style in STYLES)]
    for stage, settings in STAGES.items():
        with ThreadPoolExecutor(len(engines)) as threads:
            native, *imported = threads.map(partial(time_on_one_core, stage, settings), engines)
        for maker, seconds in zip(STYLES.values(), imported, strict=True):
            yield f"{stage} from {maker}", f"{seconds / native:.3f} of the native time"


def exporting() -> Iterator[tuple[str, str]]:
    for precision in ("fp32", "fp16"):
        with tempfile.TemporaryDirectory(dir=CACHE) as out:
            read_into_page_cache(*STEP.folder.rglob("*.safetensors"))
            result = gesso("convert", "-m", STEP.folder, "--to", "onnx", "--precision", precision, "-o", out)
            yield f"export in {precision}", f"{result['seconds']:.1f} s, {result['peak_memory'] / 1e9:.2f} GB"


def figures(engine: Path) -> Iterator[tuple[str, str]]:
    read_into_page_cache(engine)
    yield from importing()
    yield from exporting()
