"""Times gesso on full-size models with seeded weights, beside its peers. Run nothing else meanwhile.

    python -m tools.bench [GROUP...]

Prints each figure, and draws build/bench.svg. The models and the peers' exports stay in the user's cache.
A group that fails does not stop the others.
"""

import importlib.util
import statistics
import subprocess
import sys
import tempfile
import traceback
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

from tools.bench import chart, engines, fast, limits, lora, onnx_files, python
from tools.bench.race import DoesNotFit, Race, race, race_for_picture, threads, time_gesso
from tools.bench.work import DECODE, PROMPT, STEP, STEPS, TURNS, Work
from tools.program import BUILD, gesso

Figures = Iterator[tuple[str, str]]
PEERS = ["OpenVINO", "ONNX Runtime", "PyTorch"]
CLOSE_PEERS = PEERS[:2]
XL_STEP = Work("step", 1024, 1024, "sdxl")


@cache
def prepare(model: str) -> Path:
    """In a process of its own, so that this one stays small."""
    subprocess.run([sys.executable, "-m", "tools.bench.seed", model], check=True)
    work = Work("step", model=model)
    gesso("compile", "-m", work.folder, "-o", work.engine)
    return work.engine


def describe(r: Race) -> tuple[str, str]:
    ours, theirs = (
        f"{r.seconds:.2f} s, {r.memory / 1e9:.2f} GB",
        f"{r.peer_seconds:.2f} s, {r.peer_memory / 1e9:.2f} GB",
    )
    return f"{r.work}, {r.peer}", f"{r.ratio:.2f}x ({ours} against {theirs})"


@cache
def races(work: Work) -> list[Race]:
    prepare(work.model)
    return [race(peer, work) for peer in PEERS]


def closest_peer(work: Work) -> str:
    return min(races(work), key=lambda r: r.ratio).peer


def speed() -> Figures:
    for work in (STEP, DECODE):
        yield from map(describe, races(work))
    optional = []
    if importlib.util.find_spec("stable_diffusion_cpp"):
        optional = [race("stable-diffusion.cpp", work, turns=1) for work in (STEP, DECODE)]
        yield from map(describe, optional)
    else:
        yield "stable-diffusion.cpp", "skipped: the package stable-diffusion-cpp-python is not installed"
    panels = {"Guided UNet step": races(STEP) + optional[:1], "VAE decode": races(DECODE) + optional[1:]}
    chart.draw(dict(panels), BUILD / "bench.svg")


def paint(model: Path, *flags: object) -> Any:
    return gesso("generate", "-m", model, "-p", PROMPT, "-s", 0, "-o", BUILD / "bench.png", *flags)


def against_the_peers_picture(our_picture: Callable[[], object]) -> Race:
    return race_for_picture(closest_peer(STEP), closest_peer(DECODE), our_picture)


def picture() -> Figures:
    yield describe(against_the_peers_picture(lambda: paint(STEP.engine, "--steps", STEPS)))


def shapes() -> Figures:
    for width, height in ((768, 512), (520, 392)):
        for work in (STEP, DECODE):
            yield describe(race(closest_peer(work), Work(work.kind, width, height), turns=2))
    yield describe(race(closest_peer(STEP), Work("step"), turns=2))


def control_net() -> Figures:
    """The peers' steps leave out the hint's encoding too, though diffusers repeats it."""
    prepare("sd15-control")
    steered = races(Work("steered step"))
    yield from map(describe, steered)
    lead, plain = min(r.ratio for r in steered), min(r.ratio for r in races(STEP))
    yield "lead with a ControlNet, against that without", f"{lead / plain:.0%} ({lead:.2f}x against {plain:.2f}x)"


def scaling() -> Figures:
    engine = prepare("sd15")
    turns = [[time_gesso(STEP, "-t", count)[0] for count in (1, 2)] for _ in range(TURNS)]
    one, two = map(min, zip(*turns, strict=True))
    yield "guided step, two threads against one", f"{one / two:.2f}x ({two:.2f} s against {one:.2f} s)"
    for count in (threads(), 64):
        stages = gesso("bench", "-m", engine, "--profile", "--runs", 1, "-t", count)["stages"]
        for name, stage in stages.items():
            profile = stage["profile"]
            heavy = [layer["pieces"] for layer in profile["layers"] if layer["flops"] > 1e9]
            pieces = f"layers over 1 GFLOP have {min(heavy)} pieces or more, median {statistics.median(heavy):.0f}"
            yield f"{name} on {count} threads", f"{profile['serial_share']:.2%} serial; {pieces}"


def memory() -> Figures:
    engine = prepare("sd15")
    folder = gesso("bench", "-m", STEP.folder, "--warmup", 0, "--runs", 1)
    yield "picture from a diffusers folder: peak memory", f"{folder['peak_memory'] / 1e9:.2f} GB"
    for side in (512, 1024):
        flags = ("--part", "vae_decoder", "--shapes", f"latent_sample:1x4x{side // 8}x{side // 8}")
        result = gesso("bench", "-m", engine, *flags, "--warmup", 0, "--runs", 1)
        yield f"decode {side}x{side}: peak memory", f"{result['peak_memory'] / 1e9:.2f} GB"


def engine_costs() -> Figures:
    prepare("sd15")
    yield from engines.figures()


def kernels() -> Figures:
    subprocess.run(["cmake", "--build", BUILD, "--target", "kernel_bench"], check=True, stdout=subprocess.DEVNULL)
    for part in ("unet", "vae_decoder"):
        with tempfile.TemporaryDirectory() as folder:
            gesso("inspect", prepare("sd15"), "--part", part, "--dump-ir", folder)
            listing = max(Path(folder).iterdir())
            yield f"kernels of the {part}", "\n" + subprocess.check_output([BUILD / "kernel_bench", listing], text=True)


def sdxl(work: Work, peers: list[str]) -> Figures:
    """gesso's peak memory here is that of a whole picture, since its steps are timed within one."""
    for peer in peers:
        try:
            yield describe(race(peer, work, turns=1))
        except DoesNotFit as reason:
            yield str(work), f"skipped: {reason}"


def sdxl_in_float() -> Figures:
    prepare("sdxl")
    yield from sdxl(XL_STEP, PEERS)


def compile_in_int8(work: Work) -> Work:
    prepare(work.model)
    narrow = replace(work, precision="int8")
    gesso("compile", "-m", work.folder, "--precision", "int8", "-o", narrow.engine)
    return narrow


def in_int8() -> Figures:
    step = compile_in_int8(STEP)
    for peer in (*CLOSE_PEERS, "OpenVINO int8"):
        yield describe(race(peer, step))
    result = paint(step.engine, "--steps", STEPS)
    yield "picture in int8", f"{result['pictures'][0]['seconds']:.1f} s, {result['peak_memory'] / 1e9:.2f} GB"


GROUPS: dict[str, Callable[[], Figures]] = {
    "speed": speed,
    "picture": picture,
    "shapes": shapes,
    "controlnet": control_net,
    "encoder": lambda: map(describe, races(Work("encode"))),
    "scaling": scaling,
    "memory": memory,
    "engines": engine_costs,
    "lora": lambda: lora.figures(prepare("sd15")),
    "onnx": lambda: onnx_files.figures(prepare("sd15")),
    "python": lambda: python.figures(prepare("sd15")),
    "kernels": kernels,
    "limits": limits.figures,
    "sdxl": sdxl_in_float,
    "int8": in_int8,
    "int8-sdxl": lambda: sdxl(compile_in_int8(XL_STEP), CLOSE_PEERS),
    "fast": lambda: fast.figures(prepare("sd15"), against_the_peers_picture),
}


def main() -> None:
    if unknown := set(sys.argv[1:]) - set(GROUPS):
        sys.exit(f"there is no benchmark {unknown.pop()}; they are {', '.join(GROUPS)}")
    isa = next(device["isa"] for device in gesso("devices")["devices"] if device["usable"])
    print(f"{threads()} threads, {isa}", flush=True)
    failed = []
    for group in sys.argv[1:] or GROUPS:
        try:
            for name, figure in GROUPS[group]():
                print(f"{name}: {figure}", flush=True)
        except Exception:
            traceback.print_exc()
            failed.append(group)
    if failed:
        sys.exit(f"these groups failed: {' '.join(failed)}")


if __name__ == "__main__":
    main()
