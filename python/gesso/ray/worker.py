"""What runs in each of Ray's actors."""

import logging
import os
import socket
import time
from collections.abc import Mapping
from dataclasses import dataclass, replace
from logging.handlers import BufferingHandler

from gesso._model import Model, Request, open_beside
from gesso._work import Progress, logger
from gesso.errors import Error
from gesso.pictures import Painted
from gesso.pipeline import DEFAULT_MODEL
from gesso.ray.translation import Opening

MAX_WARNINGS = 1000


@dataclass(frozen=True)
class Reply:
    worker: str
    warnings: list[str]
    painted: Painted | None = None
    seconds: float = 0
    problem: str | None = None


def _unheard(_progress: Progress) -> None:
    pass


class Worker:
    """Opens the model once, and paints one picture at a time."""

    def __init__(self, opening: Opening, environment: Mapping[str, str]) -> None:
        os.environ.update(environment)
        self._opening = opening
        self._model: Model | None = None
        self._nets: list[Model] = []
        self._refiner: Model | None = None
        self._log = BufferingHandler(MAX_WARNINGS)
        self._log.setLevel(logging.WARNING)
        logger.addHandler(self._log)

    def _reply(self, painted: Painted | None = None, seconds: float = 0, problem: str | None = None) -> Reply:
        warnings = [record.getMessage() for record in self._log.buffer]
        self._log.flush()
        return Reply(f"process {os.getpid()} on {socket.gethostname()}", warnings, painted, seconds, problem)

    def _open(self) -> Model:
        if not self._model:
            o = self._opening
            model = Model(o.model or DEFAULT_MODEL, o.options, _unheard)
            model.set_loras(o.loras, _unheard)
            self._nets = [
                open_beside(net, o.options, _unheard, part="controlnet", control_pooling=int(pools))
                for net, pools in o.nets
            ]
            self._refiner = open_beside(o.refiner, o.options, _unheard) if o.refiner else None
            self._model = model
        return self._model

    def get_ready(self) -> Reply:
        try:
            self._open()
        except Error as reason:
            return self._reply(problem=str(reason))
        return self._reply()

    def paint(self, request: Request) -> Reply:
        model, started = self._open(), time.perf_counter()
        # A model that was distilled for few steps brings its own defaults.
        info, given = model.info, request.fields
        suited = {"steps": info.steps or None, "cfg_scale": info.cfg_scale or None, "sampler": info.sampler}
        if not given.keys() & {"sampler", "sigmas"}:
            suited["schedule"] = info.schedule
        try:
            whole = replace(request, fields={**suited, **given}, nets=self._nets, refiner=self._refiner)
            return self._reply(model.paint(whole, _unheard)[0], time.perf_counter() - started)
        except Error as reason:
            return self._reply(problem=str(reason))
