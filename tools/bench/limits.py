"""How soon each limit refuses, and how the cost grows below the limits."""

import os
import resource
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial

from tools import limits
from tools.program import PROGRAM


def seconds_for(make: Callable[[], limits.Command], succeeds: bool) -> float:
    """With 1 GB of address space."""
    home, cap = os.getcwd(), partial(resource.setrlimit, resource.RLIMIT_AS, (1 << 30, 1 << 30))
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        try:
            command, start = [str(word) for word in (PROGRAM, *make())], time.perf_counter()
            done = subprocess.run(command, capture_output=True, preexec_fn=cap)
            seconds = time.perf_counter() - start
        finally:
            os.chdir(home)
    if (done.returncode == 0) != succeeds:
        raise RuntimeError(done.stderr.decode())
    return seconds


def figures() -> Iterator[tuple[str, str]]:
    for name, (make, _) in limits.PAST_THE_LIMITS.items():
        yield f"refusing {name}", f"{seconds_for(make, succeeds=False):.3f} s"
    for name, (sized, usual) in limits.GROWING.items():
        small, large = (seconds_for(partial(sized, size), succeeds=True) for size in (usual, 10 * usual))
        yield f"ten times {usual} {name}", f"{large / small:.1f}x ({large:.2f} s against {small:.2f} s)"
