"""A pipeline's open models, and the methods of diffusers that change them."""

import os
import tempfile
import threading
from collections.abc import Sequence
from typing import Any, TypeVar

from gesso._abi import library
from gesso._model import Lora, Model, ModelInfo, open_beside
from gesso._options import Path, anchored, items, listed, number, string
from gesso._progress import Bars
from gesso.errors import NotFoundError, UnsupportedError
from gesso.parts import AutoencoderKL, ControlNetModel, Part, precision_of, read_loading_options

Self = TypeVar("Self", bound="Loaded")


class Loaded:
    def __init__(self, model: Path, controlnet: Path | Sequence[Path] | None, options: dict[str, Any]) -> None:
        source, fields = read_loading_options(model, options)
        for name in fields.keys() & {"vae", "text_encoder", "text_encoder_2", "config", "lora_dir", "embedding_dir"}:
            fields[name] = anchored(fields[name])
        nets = [] if controlnet is None else listed(controlnet)
        self._source: str = anchored(source)
        self._net_parts = [ControlNetModel(anchored(net), **getattr(net, "options", {})) for net in nets]
        self._lock = threading.RLock()
        self._bar_config: dict[str, Any] = {}
        self._adapters: dict[str, Path] = {}
        self._active: dict[str, float] = {}
        self._fused: list[Lora] = []
        self._loras_enabled = True
        self._embeddings: tempfile.TemporaryDirectory[str] | None = None
        self._options = {"allow_network": True, "keep_parts": True, **fields}
        self._model, self._nets = self._open(self._options)
        self._merged: list[Lora] = []
        self._own_clip_skip = self._model.info.clip_skip

    def _open(self, options: dict[str, Any]) -> tuple[Model, list[Model]]:
        with Bars(self._bar_config) as bars:
            return Model(self._source, options, bars), [
                open_beside(net, options, bars, **{**net.options, "part": "controlnet"}) for net in self._net_parts
            ]

    def _reopen(self, **changes: Any) -> None:
        """After an error, all is as it was."""
        with self._lock:
            with self._model.using():
                opened = self._open(self._options | changes)
            self.close()
            (self._model, self._nets), self._options, self._merged = opened, self._options | changes, []

    def _change(self, **changes: Any) -> None:
        if any(self._options.get(name) != value for name, value in changes.items()):
            self._reopen(**changes)

    def _merge(self, loras: list[Lora]) -> None:
        with self._lock, Bars(self._bar_config) as bars:
            if loras != self._merged:
                self._model.set_loras(loras, bars)
                self._merged = loras

    def _loras(self, scale: float = 1) -> list[Lora]:
        active = self._active if self._loras_enabled else {}
        return self._fused + [(self._adapters[name], weight * scale) for name, weight in active.items()]

    def _prepare(self, clip_skip: int = 0, lora_scale: float = 1) -> None:
        """diffusers counts a clip skip from the layer that the model usually stops at."""
        if self._own_clip_skip + clip_skip != self.info.clip_skip:
            self._reopen(clip_skip=self._own_clip_skip + clip_skip)
        self._merge(self._loras(lora_scale))

    @property
    def info(self) -> ModelInfo:
        return self._model.info

    @property
    def device(self) -> str:
        """Where the UNet runs, as torch.Generator takes it: "cpu", or such as "cuda:0"."""
        devices = self._model.devices
        return devices.get("unet") or next(iter(devices.values()))

    @property
    def vae(self) -> AutoencoderKL:
        return AutoencoderKL(self._options.get("vae") or self._source)

    @property
    def text_encoder_2(self) -> Part:
        return Part(self._options.get("text_encoder_2") or self._options.get("text_encoder") or self._source)

    def to(self: Self, *targets: object, device: object = None, dtype: object = None) -> Self:
        """Moves to a device, such as "cpu", or to a number type, such as torch.float16."""
        changes = {}
        for target in (*targets, device, dtype):
            if precision := precision_of(target):
                changes["precision"] = precision
            elif target is not None:
                changes["device"] = str(target)
        self._change(**changes)
        return self

    def set_progress_bar_config(self, **config: Any) -> None:
        """Takes tqdm's arguments, such as disable=True."""
        self._bar_config = config

    def enable_model_cpu_offload(self, *_: object, **__: object) -> None:
        """Holds each part in memory only while it runs."""
        self._change(keep_parts=False)

    enable_sequential_cpu_offload = enable_model_cpu_offload

    def enable_attention_slicing(self, *_: object, **__: object) -> None:
        """Changes nothing: gesso never holds a whole matrix of scores, and decodes one picture at a time."""

    enable_xformers_memory_efficient_attention = enable_vae_slicing = enable_attention_slicing

    def load_lora_weights(
        self, path: Path, adapter_name: str | None = None, *, weight_name: str | None = None, subfolder: str = ""
    ) -> None:
        """Loads a LoRA from a file or a folder, and makes it the active one."""
        file = anchored(os.path.join(path, *filter(None, (subfolder, weight_name))))
        with self._lock:
            name = adapter_name or f"default_{len(self._adapters)}"
            if name in self._adapters:
                raise ValueError(f"there is an adapter called {name!r} already")
            self._merge([*self._fused, (file, 1)])
            self._adapters[name], self._active = file, {name: 1}

    def _known(self, adapter_names: str | Sequence[str]) -> Sequence[str]:
        names = [adapter_names] if isinstance(adapter_names, str) else items("adapter_names", adapter_names)
        if unknown := [name for name in names if name not in self._adapters]:
            raise ValueError(f"there is no adapter called {unknown[0]!r}; those loaded are {list(self._adapters)}")
        return names

    def set_adapters(
        self, adapter_names: str | Sequence[str], adapter_weights: float | Sequence[float] | None = None
    ) -> None:
        names = self._known(adapter_names)
        given = adapter_weights if isinstance(adapter_weights, list | tuple) else [adapter_weights] * len(names)
        if len(given) != len(names):
            raise ValueError(f"there are {len(given)} weights for {len(names)} adapters")
        weights = [1 if weight is None else number("an adapter's weight", weight) for weight in given]
        self._active = dict(zip(names, weights, strict=True))

    def get_active_adapters(self) -> list[str]:
        return list(self._active)

    def delete_adapters(self, adapter_names: str | Sequence[str]) -> None:
        for name in self._known(adapter_names):
            del self._adapters[name]
            self._active.pop(name, None)

    def unload_lora_weights(self) -> None:
        self.delete_adapters(list(self._adapters))

    def enable_lora(self) -> None:
        self._loras_enabled = True

    def disable_lora(self) -> None:
        self._loras_enabled = False

    def fuse_lora(self, *, lora_scale: float = 1.0, adapter_names: Sequence[str] | None = None) -> None:
        """Fixes the active adapters' weights, and keeps them on through unload_lora_weights. They run no faster."""
        scale = number("lora_scale", lora_scale)
        for name in self._known(list(self._active) if adapter_names is None else adapter_names):
            self._fused.append((self._adapters[name], self._active.pop(name, 1) * scale))

    def unfuse_lora(self) -> None:
        paths = dict(self._fused)
        self._active |= {name: paths[path] for name, path in self._adapters.items() if path in paths}
        self._fused = []

    def load_textual_inversion(self, path: Path, token: str | None = None, *, weight_name: str | None = None) -> None:
        """Makes `token` stand for an embedding. Without one, the file's name does."""
        file = os.path.abspath(os.path.join(path, weight_name) if weight_name else path)
        if os.path.isdir(file):
            stored = os.path.join(file, "learned_embeds.safetensors")
            file = stored if os.path.exists(stored) else os.path.join(file, "learned_embeds.bin")
        if not os.path.isfile(file):
            raise NotFoundError(f"{file}: there is no such file")
        if token is not None and (b"/" in string("token", token) or token[:1] in ("", ".")):
            raise ValueError(f"the token {token!r} cannot be empty, begin with a dot, or hold a slash")
        with self._lock:
            if self._options.get("embedding_dir") and not self._embeddings:
                raise UnsupportedError("this pipeline has an embedding_dir; put the file there")
            self._embeddings = self._embeddings or tempfile.TemporaryDirectory(prefix="gesso-")
            stem, extension = os.path.splitext(os.path.basename(file))
            link = os.path.join(self._embeddings.name, (token or stem) + extension)
            if os.path.lexists(link):
                raise ValueError(f"there is an embedding called {token or stem!r} already; give another token")
            os.symlink(file, link)
            try:
                self._reopen(embedding_dir=self._embeddings.name)
            except BaseException:
                os.unlink(link)
                raise

    def save(self, path: Path) -> None:
        """Writes an engine file, with the active LoRAs baked in."""
        with self._lock, Bars(self._bar_config) as bars:
            self._prepare()
            self._model.call(library.gesso_save_engine, string("path", path), listener=bars)

    def close(self) -> None:
        """Frees the memory now, and not when the object is collected."""
        with self._lock:
            for model in (self._model, *self._nets):
                model.close()

    def __enter__(self: Self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
