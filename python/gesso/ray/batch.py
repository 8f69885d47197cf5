"""A prompt file's pictures: which are still to paint, and what becomes of each."""

import contextlib
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from gesso._work import logger
from gesso.errors import Error
from gesso.ray.cluster import Placement, paint_on_ray
from gesso.ray.flags import Settings, fingerprint
from gesso.ray.outputs import FreeNames, Journal, check_outputs, names_folder, numbered, save, save_latents
from gesso.ray.prompt_file import Line, read_lines
from gesso.ray.translation import opening_for, request_for
from gesso.ray.worker import Reply

MISTAKES = (Error, ValueError, TypeError, OSError)


@dataclass(frozen=True)
class Picture:
    line: int
    settings: Settings
    fingerprint: str
    path: str
    latents_path: str | None


def _named_files(line: Line, index: int, total: int) -> dict[str, str]:
    """The paths of a line's picture, by their flags. One that goes into a folder gets its name later."""
    s = line.settings
    first, several = (0, line.count > 1) if line.has_own_output else (line.first, total > 1)
    flags = ["save-latents"] if names_folder(s) else ["output", "save-latents"]
    return {flag: numbered(s[flag], first + index + 1, several) for flag in flags if flag in s}


class Batch:
    def __init__(self, flags: Settings, on_saved: Callable[[str], None]) -> None:
        self.pictures: list[dict[str, Any]] = []
        self.finished_earlier: list[str] = []
        self.failures: dict[int, str] = {}  # by line
        self._flags, self._on_saved = flags, on_saved
        self._opening = opening_for(flags)
        lines = read_lines(flags)
        self._journal = Journal(check_outputs(flags))
        self._names = FreeNames()
        self._owners: dict[str, int] = {}
        total = sum(line.count for line in lines)
        self._to_paint = [picture for line in lines for picture in self._plan(line, total)]
        if self.finished_earlier:
            logger.info("%d of the %d pictures were there from an earlier run", len(self.finished_earlier), total)

    def _where(self, line: int) -> str:
        return f"{self._flags['prompt-file']}, line {line}"

    def _fail(self, line: int, problem: object) -> None:
        if line not in self.failures:
            self.failures[line] = str(problem)
            logger.error("%s: %s", self._where(line), problem)

    def _check(self, line: Line, total: int) -> None:
        s = line.settings
        if line.problem:
            raise ValueError(line.problem)
        if any(
            s.get(name) != self._flags.get(name) for name in ("output", "prefix", "format", "quality", "save-latents")
        ):
            check_outputs(s)
        request_for(s).check()
        for index in range(line.count):
            for key, path in _named_files(line, index, total).items():
                if (owner := self._owners.setdefault(os.path.normpath(path), line.number)) != line.number:
                    raise ValueError(f'line {owner} has the same "{key.replace("-", "_")}": both would write {path}')

    def _plan(self, line: Line, total: int) -> Iterator[Picture]:
        try:
            self._check(line, total)
        except MISTAKES as reason:
            self._fail(line.number, reason)
            with contextlib.suppress(ValueError):  # its names stay free, for when it is mended
                for _ in range(line.count if names_folder(line.settings) else 0):
                    self._names.take(line.settings)
            return
        for index in range(line.count):
            s, files = dict(line.settings), _named_files(line, index, total)
            if s.get("seed", -1) >= 0:
                s["seed"] += index
            if "output" in files:
                s["output"] = files["output"]
            if earlier := self._journal.claim(key := fingerprint(s)):
                self.finished_earlier.append(earlier)
                continue
            yield Picture(line.number, s, key, files.get("output") or self._names.take(s), files.get("save-latents"))

    def paint(self, placement: Placement) -> None:
        pictures = self._to_paint
        if not pictures:
            return
        replies = paint_on_ray(self._opening, placement, lambda i: request_for(pictures[i].settings), len(pictures))
        with contextlib.closing(replies):
            for index, reply in replies:
                self._keep(pictures[index], reply)

    def _keep(self, picture: Picture, reply: Reply) -> None:
        for warning in reply.warnings:
            logger.warning("%s: %s", self._where(picture.line), warning)
        if not (painted := reply.painted):
            return self._fail(picture.line, reply.problem)
        try:
            if picture.latents_path:
                save_latents(painted, picture.latents_path)
            path = save(painted, picture.settings, picture.path, self._names)
        except MISTAKES as reason:
            return self._fail(picture.line, reason)
        self._journal.add(picture.fingerprint, path)
        height, width, _ = painted.pixels.shape
        logger.info("line %d: %dx%d, seed %d, %.1f s", picture.line, width, height, painted.seed, reply.seconds)
        facts = {"path": path, "line": picture.line, "seed": painted.seed, "width": width, "height": height}
        self.pictures.append(
            facts | {"seconds": reply.seconds, "parameters": painted.parameters, "worker": reply.worker}
        )
        self._on_saved(path)
