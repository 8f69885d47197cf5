"""What Python adds to a picture. `python -m tools.bench.python MODEL` measures it on any model."""

import importlib
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from unittest import mock

from tools.bench.engines import seconds_for
from tools.bench.work import PROMPT, STEPS, TURNS
from tools.program import BUILD, gesso

PACKAGE = BUILD / "python"


class TimedCall:
    """Stands in for a function of the library, and adds up its time, less that of the callbacks that it makes."""

    def __init__(self, function: Any) -> None:
        self.function, self.seconds, self.depth = function, 0.0, 0

    def __call__(self, *arguments: object) -> Any:
        sys.setprofile(self.follow)
        self.seconds -= time.perf_counter()
        try:
            return self.function(*arguments)
        finally:
            self.seconds += time.perf_counter()
            sys.setprofile(None)

    def follow(self, _frame: object, event: str, _argument: object) -> None:
        change = {"call": 1, "return": -1}.get(event, 0)
        self.depth += change
        if (change, self.depth) in ((1, 1), (-1, 0)):
            self.seconds += change * time.perf_counter()


def from_python(model: Path) -> tuple[float, float]:
    """The seconds for a first picture, with its progress bar and its file, and how many of them were not in C."""
    package = importlib.import_module("gesso")
    library, settings = package._abi.library, {"num_inference_steps": STEPS, "guidance_scale": 7, "sampler": "dpm++2m"}
    calls: dict[str, Any] = {
        name: TimedCall(getattr(library, name)) for name in ("gesso_generate_many", "gesso_image_save_with")
    }
    with package.Pipeline(model) as pipe, mock.patch.multiple(library, **calls), open(os.devnull, "w") as unseen:
        pipe.set_progress_bar_config(file=unseen)
        seconds = seconds_for(
            lambda: package.save_image(pipe(PROMPT, seed=0, **settings).images[0], BUILD / "bench.png")
        )
    return seconds, seconds - sum(call.seconds for call in calls.values())


def from_the_program(model: Path) -> float:
    flags = ("-p", PROMPT, "-s", 0, "--rng", "cpu", "--steps", STEPS, "--keep-parts", "-o", BUILD / "bench.png")
    return float(gesso("generate", "-m", model, *flags)["pictures"][0]["seconds"])


def figures(model: Path) -> Iterator[tuple[str, str]]:
    sys.path.insert(0, str(PACKAGE))
    turns = [(*from_python(model), from_the_program(model)) for _ in range(TURNS)]
    whole, own, _ = max(turns, key=lambda turn: turn[1] / turn[0])
    yield "Python's share of a picture, at most", f"{own / whole:.3%} ({own * 1e3:.1f} ms of {whole:.2f} s)"
    python, _, program = map(min, zip(*turns, strict=True))
    yield (
        "a picture from Python against the program",
        f"{python / program:.3f}x ({python:.2f} s against {program:.2f} s)",
    )
    command, place = [sys.executable, "-c", "import gesso"], os.environ | {"PYTHONPATH": str(PACKAGE)}
    starting = min(seconds_for(lambda: subprocess.run(command, env=place, check=True)) for _ in range(TURNS))
    yield "starting Python and importing gesso, once", f"{starting:.2f} s"


if __name__ == "__main__":
    for name, figure in figures(Path(sys.argv[1])):
        print(f"{name}: {figure}", flush=True)
