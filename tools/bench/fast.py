"""What each way of skipping work gains at full size. Seeded weights say nothing of its price."""

import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from tools.bench.engines import read_into_page_cache
from tools.bench.race import Race
from tools.bench.work import PROMPT, STEPS
from tools.fast_cases import write_taesd
from tools.program import gesso

MODES = ["--fast", "--guidance-end 0.45", "--cache-interval 2", "--cache-interval 3", "--token-downsampling 2"]
LARGE = ("-W", 1024, "-H", 1024, "--cfg-scale", 1, "--warmup", 0, "--runs", 1)


def gain(seconds: float, plain_seconds: float) -> str:
    return f"{plain_seconds / seconds:.2f}x ({seconds:.2f} s against {plain_seconds:.2f} s)"


def pictures(paint: Callable[..., Any], taesd: Path) -> Iterator[tuple[str, str]]:
    """The plain picture comes first and last, and the quicker of the two counts."""
    modes: dict[str, list[object]] = {mode: [*mode.split()] for mode in MODES}
    modes["--fast --taesd"] = ["--fast", "--taesd", taesd]
    first, results, last = paint(), {name: paint(*flags) for name, flags in modes.items()}, paint()
    plain = min(result["pictures"][0]["seconds"] for result in (first, last))
    for name, result in results.items():
        memory = f"{result['peak_memory'] / 1e9:.2f} GB against {first['peak_memory'] / 1e9:.2f} GB"
        yield f"picture with {name}", f"{gain(result['pictures'][0]['seconds'], plain)}, {memory}"


def stages(engine: Path, taesd: Path) -> Iterator[tuple[str, str]]:
    def decode(model: Path) -> float:
        result = gesso("bench", "-m", model, "--part", "vae_decoder", "--shapes", "latent_sample:1x4x64x64")
        return float(result["stages"]["vae_decoder"]["least"])

    def large_step(*flags: object) -> float:
        return float(gesso("bench", "-m", engine, *LARGE, "--taesd", taesd, *flags)["stages"]["step"]["least"])

    yield "decode 512x512 with --taesd", gain(decode(taesd), decode(engine))
    yield "step 1024x1024 with --token-downsampling 2", gain(large_step("--token-downsampling", 2), large_step())


def figures(engine: Path, race: Callable[[Callable[[], Any]], Race] | None = None) -> Iterator[tuple[str, str]]:
    """`race` sets a way to paint against the peers' whole picture."""
    with tempfile.TemporaryDirectory() as scratch:

        def paint(*flags: object) -> Any:
            return gesso("generate", "-m", engine, "-p", PROMPT, "-s", 0, "--steps", STEPS, "-o", scratch, *flags)

        taesd = write_taesd(Path(scratch, "taesd"), "published")
        read_into_page_cache(engine)
        if race:
            r = race(lambda: paint("--fast"))
            yield f"picture with --fast, against {r.peer}", gain(r.seconds, r.peer_seconds)
        yield from pictures(paint, taesd)
        yield from stages(engine, taesd)
