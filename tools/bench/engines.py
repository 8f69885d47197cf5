"""What it costs to compile, open, bind and refit a full-size engine."""

import filecmp
import os
import shutil
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from tools import seeded
from tools.bench.work import Work
from tools.program import gesso
from tools.seeded import CACHE, WEIGHT_FILES

MODEL = Work("guided step")
UNET = Path("unet", WEIGHT_FILES["unet"])


def seconds_for(action: Callable[[], object]) -> float:
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


def read_into_page_cache(*paths: Path) -> None:
    for path in paths:
        with path.open("rb", buffering=0) as file:
            while file.read(1 << 22):
                pass


def copy_durably(sources: list[Path], target: Path) -> None:
    """As compiling does, this ends with the bytes on the disk."""
    with target.open("wb") as copy:
        for source in sources:
            with source.open("rb") as file:
                shutil.copyfileobj(file, copy, 1 << 22)
        copy.flush()
        os.fsync(copy.fileno())


def compiling(scratch: Path) -> Iterator[tuple[str, str]]:
    sources, target = list(MODEL.folder.rglob("*.safetensors")), scratch / "written"
    copies, results = [], []
    for _ in range(2):
        read_into_page_cache(*sources)
        copies.append(seconds_for(lambda: copy_durably(sources, target)))
        target.unlink()
        read_into_page_cache(*sources)
        results.append(gesso("compile", "-m", MODEL.folder, "-o", target))
        target.unlink()
    best = min(results, key=lambda result: result["seconds"])
    yield "compile", f"{best['seconds']:.1f} s, against {min(copies):.1f} s to copy the weights"
    yield "compile: peak memory", f"{best['peak_memory'] / 1e9:.2f} GB"
    yield "engine size", f"{best['bytes'] / sum(path.stat().st_size for path in sources):.4f} of the fp16 weights"


def opening() -> Iterator[tuple[str, str]]:
    read_into_page_cache(MODEL.engine)
    whole = gesso("bench", "-m", MODEL.engine, "-W", 64, "-H", 64, "--warmup", 0, "--runs", 1)
    yield "open the engine", f"{whole['open_seconds'] * 1e3:.0f} ms"
    flags = ("--part", "unet", "--shapes", "sample:2x4x49x65", "--warmup", 0, "--runs", 1)
    yield "bind the UNet at a new size", f"{gesso('bench', '-m', MODEL.engine, *flags)['bind_seconds'] * 1e3:.0f} ms"


def refitting(scratch: Path) -> Iterator[tuple[str, str]]:
    changed = shutil.copytree(MODEL.folder, scratch / MODEL.model, copy_function=os.symlink)
    (changed / UNET).unlink()
    weights = gesso("inspect", MODEL.engine, "--part", "unet", "--weights")["parts"][0]["weights"]
    seeded.write_safetensors(changed / UNET, {w["name"]: seeded.weight(w["name"], w["shape"], "new") for w in weights})
    gesso("compile", "-m", changed, "-o", scratch / "compiled")
    result = gesso("refit", "-m", MODEL.engine, "--weights", changed / UNET, "-o", scratch / "refitted")
    if not filecmp.cmp(scratch / "compiled", scratch / "refitted", shallow=False):
        raise RuntimeError("the refitted engine differs from the one that was compiled")
    yield "refit the whole UNet", f"{result['seconds']:.1f} s, and equal bit for bit to compiling the new weights"


def figures() -> Iterator[tuple[str, str]]:
    with tempfile.TemporaryDirectory(dir=CACHE) as scratch:
        yield from compiling(Path(scratch))
        yield from opening()
        yield from refitting(Path(scratch))
