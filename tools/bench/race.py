"""gesso and one peer take turns at the same work, so that a change in the machine's pace meets both."""

import json
import signal
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import astuple, dataclass
from functools import cache
from typing import Any

from tools.bench.peers import EXPORTS
from tools.bench.work import DECODE, STEP, STEPS, TURNS, Work
from tools.program import gesso


class DoesNotFit(Exception):
    pass


@dataclass
class Race:
    work: str
    peer: str
    peer_seconds: float
    peer_memory: float
    seconds: float
    memory: float

    @property
    def ratio(self) -> float:
        return self.peer_seconds / self.seconds


@cache
def threads() -> int:
    return int(gesso("devices")["devices"][0]["threads"])


def peer_command(peer: str, work: Work, thread_count: int) -> list[str]:
    return [sys.executable, "-m", "tools.bench.peers", peer, *map(str, (thread_count, *astuple(work)[:4]))]


def check_exit(status: int, peer: str) -> None:
    if status == -signal.SIGKILL:
        raise DoesNotFit(f"{peer} does not fit in memory")
    if status:
        raise RuntimeError(f"{peer} failed with status {status}")


@contextmanager
def running(peer: str, work: Work) -> Iterator[Callable[[], Any]]:
    if peer in EXPORTS:
        check_exit(subprocess.call(peer_command(peer, work, 0)), peer)
    pipe = subprocess.PIPE
    with subprocess.Popen(peer_command(peer, work, threads()), stdin=pipe, stdout=pipe, text=True) as process:

        def answer() -> Any:
            line = process.stdout.readline() if process.stdout else ""
            if not line:
                check_exit(process.wait() or 1, peer)
            return json.loads(line)

        def run() -> Any:
            print(file=process.stdin, flush=True)
            return answer()

        answer()
        yield run


def time_gesso(work: Work, *flags: object) -> tuple[float, float]:
    """One run after one to warm up, and the process's peak memory."""
    if work.kind == "decode":
        flags += ("--part", "vae_decoder", "--shapes", f"latent_sample:1x4x{work.height // 8}x{work.width // 8}")
    elif work.kind == "encode":
        flags += ("--part", "vae_encoder", "--shapes", f"sample:1x3x{work.height}x{work.width}")
    else:
        flags += ("-W", work.width, "-H", work.height, "--cfg-scale", 1 if work.kind == "step" else 7)
    if work.kind == "steered step":
        flags += (
            "--control-net",
            work.control_net.with_suffix(".gesso"),
            "--control-image",
            work.control_net / "hint.png",
        )
    result = gesso("bench", "-m", work.engine, "--warmup", 1, "--runs", 1, *flags)
    return next(iter(result["stages"].values()))["least"], result["peak_memory"]


def race(peer: str, work: Work, turns: int = TURNS) -> Race:
    with running(peer, work) as run:
        run()
        ours, theirs = zip(*((time_gesso(work), run()) for _ in range(turns)), strict=True)
    return Race(
        str(work) + " in int8" * (work.precision == "int8"),
        peer,
        min(t["seconds"] for t in theirs),
        theirs[-1]["memory"],
        *min(ours),
    )


def race_for_picture(step_peer: str, decode_peer: str, paint: Callable[[], Any]) -> Race:
    """Loading, the prompt and the file count for gesso alone. It paints between the two halves of the peer's steps."""
    with running(step_peer, STEP) as run:
        run()
        theirs = [run() for _ in range(STEPS // 2)]
        ours = paint()
        theirs += [run() for _ in range(STEPS // 2)]
    with running(decode_peer, DECODE) as run:
        run()
        theirs.append(run())
    peers = " and ".join(dict.fromkeys((step_peer, decode_peer)))
    seconds, memory = sum(t["seconds"] for t in theirs), max(t["memory"] for t in theirs)
    return Race("sd15 picture 512x512", peers, seconds, memory, ours["pictures"][0]["seconds"], ours["peak_memory"])
