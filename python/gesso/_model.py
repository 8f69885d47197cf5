"""An open gesso_model, made safe to use from any thread."""

import contextlib
import ctypes
import dataclasses
import os
import threading
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from gesso import _abi, _work
from gesso._abi import library
from gesso._options import Options, Path, string
from gesso._work import Listener
from gesso.pictures import Painted, Pixels, copy_pixels

# What a refiner, a ControlNet or a TAESD takes over from the model that it runs beside.
SHARED_OPTIONS = (
    "device",
    "isa",
    "precision",
    "threads",
    "allow_network",
    "keep_parts",
    "cache_dir",
    "disabled_passes",
    "cpu_ops",
    "device_ops",
    "fp32_ops",
    "max_vram",
    "no_fallback",
)

Lora = tuple[Path, float]


@dataclasses.dataclass(frozen=True)
class ModelInfo:
    """What was detected. gesso_model_info in gesso.h explains the fields."""

    name: str
    kind: str
    summary: str
    family: str | None
    prediction: str | None
    precision: str
    width: int
    height: int
    clip_skip: int
    threads: int
    isa: str
    steps: int
    cfg_scale: float
    sampler: str | None
    schedule: str | None


def _describe(pointer: _abi.ModelPointer) -> ModelInfo:
    info = library.gesso_model_describe(pointer).contents
    values: list[Any] = [getattr(info, field.name) for field in dataclasses.fields(ModelInfo)]
    decoded: list[Any] = [_abi.text(value) if isinstance(value, bytes) else value for value in values]
    return ModelInfo(*decoded)


def _release(pointer: _abi.ModelPointer, context: ctypes.c_void_p, process: int) -> None:
    if os.getpid() == process:  # a forked child would wait for threads that it does not have
        library.gesso_context_destroy(context)
        library.gesso_close(pointer)


class Model:
    def __init__(self, source: Path, options: Mapping[str, Any], listener: Listener) -> None:
        self.pointer, self.context = _abi.ModelPointer(), ctypes.c_void_p()
        self._process, self._lock, self._busy = os.getpid(), threading.RLock(), False
        self._release = weakref.finalize(self, _release, self.pointer, self.context, self._process)
        self._release.atexit = False  # a daemon thread may still be using it
        self._options = options
        self._taesd: tuple[bytes, Model] | None = None
        opening = Options(_abi.OpenOptions, options)
        for name, callback in _work.CALLBACKS.items():
            setattr(opening.struct, name, callback)
        path = string("model", source)
        _work.run(lambda: _abi.call(library.gesso_open, path, opening.struct, self.pointer), listener)
        self.info = _describe(self.pointer)
        parts = _abi.entries(library.gesso_model_part, self.pointer)
        self.devices = {_abi.text(part.name): _abi.text(part.device) for part in parts}

    def __reduce__(self) -> Any:
        raise TypeError("an open model cannot be copied or pickled; open it again where it is needed")

    @contextlib.contextmanager
    def _turn(self) -> Iterator[None]:
        if os.getpid() != self._process:
            raise RuntimeError("a model does not survive a fork; open it in the process that uses it")
        with self._lock:
            if self._busy:
                raise RuntimeError("a callback cannot use the model that is calling it")
            try:
                self._busy = True
                yield
            finally:
                self._busy = False

    @contextlib.contextmanager
    def using(self) -> Iterator[None]:
        """Other threads wait meanwhile, so nothing can change or close the model under a call."""
        with self._turn():
            if not self._release.alive:
                raise ValueError("the model is closed")
            yield

    def close(self) -> None:
        with self._turn():
            self._release()
            self._taesd = None

    def call(self, function: Any, *arguments: object, listener: Listener) -> None:
        with self.using():
            _work.run(lambda: _abi.call(function, self.pointer, *arguments), listener)

    def set_loras(self, loras: Sequence[Lora], listener: Listener) -> None:
        listed = [_abi.Lora(string("a LoRA", path), weight, weight) for path, weight in loras]
        self.call(library.gesso_set_loras, (_abi.Lora * len(listed))(*listed), len(listed), listener=listener)

    def _open_taesd(self, source: Path, listener: Listener) -> "Model":
        """The last one stays open."""
        with self.using():
            path = string("taesd", source)
            if not self._taesd or self._taesd[0] != path:
                self._taesd = path, open_beside(source, self._options, listener, part="vae_decoder", cache_dir=None)
            return self._taesd[1]

    def paint(
        self,
        request: "Request",
        listener: Listener,
        on_preview: Callable[[Pixels], None] | None = None,
    ) -> list[Painted]:
        """`on_preview` is called on the thread that does the work."""
        painted = []

        def take(_user: object, image: Any, _index: int) -> bool:
            painted.append(Painted.copy_of(image.contents))
            return True

        options = request.options()
        if source := request.fields.get("taesd"):
            taesd = self._open_taesd(source, listener)  # the name keeps it open, should another thread ask for another
            options.struct.taesd = taesd.pointer
        if on_preview:
            options.struct.on_preview = _abi.PreviewCallback(lambda _, at: on_preview(copy_pixels(at[0].image[0])))
        arguments = self.pointer, options.struct, request.count, _abi.ImageCallback(take), None
        with contextlib.ExitStack() as turns:
            for model in sorted({self, *request.models()}, key=id):  # in one order, so that no two calls deadlock
                turns.enter_context(model.using())
            _work.run(lambda: _abi.call(library.gesso_generate_many, *arguments), listener)
        return painted


@dataclasses.dataclass(frozen=True)
class Request:
    """Pictures with consecutive seeds."""

    fields: Mapping[str, Any]  # of gesso_generate_options, with a path for the taesd
    controls: Sequence[Mapping[str, Any]] = ()  # the fields of each gesso_control
    nets: Sequence[Model] = ()  # one for each control, unless they are the model's own
    refiner: Model | None = None
    count: int = 1

    def picture(self, index: int) -> "Request":
        return dataclasses.replace(self, fields={**self.fields, "seed": self.fields["seed"] + index}, count=1)

    def models(self) -> list[Model]:
        return [*self.nets, self.refiner] if self.refiner else [*self.nets]

    def _net_of(self, index: int) -> dict[str, Any]:
        if self.nets:
            return {"net": self.nets[index].pointer}
        return {"part": f"controlnet_{index + 1}" if index else "controlnet"}

    def options(self) -> Options[_abi.GenerateOptions]:
        controls = [{**control, **self._net_of(index)} for index, control in enumerate(self.controls)]
        refiner = self.refiner and self.refiner.pointer
        return Options(_abi.GenerateOptions, {**self.fields, "controls": controls, "refiner": refiner, "taesd": None})

    def check(self) -> None:
        """Finds the mistakes that show without a model."""
        options = self.options()
        options.struct.taesd_previews_only &= not self.fields.get("taesd")  # which is not open yet
        _abi.call(library.gesso_generate_check, options.struct)


def open_beside(source: Path, first: Mapping[str, Any], listener: Listener, **own: Any) -> Model:
    """A refiner, a ControlNet or a TAESD, for a model with the options `first`."""
    model = Model(source, {name: first[name] for name in SHARED_OPTIONS if name in first} | own, listener)
    if own.get("part") and first.get("keep_parts"):
        model.call(library.gesso_load_part, own["part"].encode(), listener=listener)
    return model
