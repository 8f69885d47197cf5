"""One network, on NumPy arrays."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gesso import _abi, _work
from gesso._abi import library
from gesso._model import Model, ModelInfo
from gesso._options import Path, string, wrong_type
from gesso._progress import Bars

Array = NDArray[Any]
DTYPES: dict[str, np.dtype[Any]] = {
    "f32": np.dtype(np.float32),
    "f16": np.dtype(np.float16),
    "i8": np.dtype(np.int8),
    "i32": np.dtype(np.int32),
    "i64": np.dtype(np.int64),
    "bool": np.dtype(np.bool_),
    "f64": np.dtype(np.float64),
    "u8": np.dtype(np.uint8),
}
CODES = {DTYPES[word]: code for code, word in enumerate(_abi.Dtype.words, _abi.Dtype.first)}


@dataclass(frozen=True)
class Input:
    dtype: np.dtype[Any]
    shape: tuple[int | None, ...]  # None where any size will do


def _dense(arrays: Mapping[str, ArrayLike]) -> dict[str, Array]:
    """Only what the library could not read in place is copied."""
    if not isinstance(arrays, Mapping):
        raise wrong_type("the arrays", "a dict, by their names", arrays)
    given = {name: np.asarray(array) for name, array in arrays.items()}
    return {name: np.require(array, array.dtype.newbyteorder("="), ["C", "A"]) for name, array in given.items()}


def tensors_of(arrays: Mapping[str, Array]) -> Any:
    """They point into the arrays, which must outlive them."""
    tensors = []
    for name, array in arrays.items():
        if array.dtype not in CODES:
            raise TypeError(f"{name} holds {array.dtype}; gesso takes {', '.join(map(str, CODES))}")
        if array.ndim > _abi.MAX_RANK:
            raise ValueError(f"{name} has {array.ndim} dimensions; gesso takes up to {_abi.MAX_RANK}")
        tensors.append(
            _abi.Tensor(string("a name", name), CODES[array.dtype], array.ndim, array.shape, array.ctypes.data)
        )
    return (_abi.Tensor * len(tensors))(*tensors)


def _check_buffers(out: Mapping[str, Array]) -> None:
    if not isinstance(out, Mapping):
        raise wrong_type("out", "a dict of arrays", out)
    for name, array in out.items():
        if not isinstance(array, np.ndarray):
            raise wrong_type(f"the output {name}", "an array", array)
        if not (array.flags.writeable and array.flags.c_contiguous and array.flags.aligned):
            raise ValueError(f"the output {name} must be writable, contiguous and aligned")


class Engine:
    """Runs one part of a model, or any ONNX graph.

    `model` is whatever `gesso run -m` takes, and `part` may be left out where it has only one. `options` are the fields
    of gesso_open_options, such as `device`, `precision` and `threads`. Calls from several threads take turns.
    """

    def __init__(self, model: Path, part: str | None = None, **options: Any) -> None:
        with Bars() as bars:
            self._model = opened = Model(model, {"allow_network": True, "part": part, **options}, bars)
            opened.call(library.gesso_context_create, None, opened.context, listener=bars)
        self._part = part
        self.inputs: Mapping[str, Input] = {
            _abi.text(port.name): Input(
                DTYPES[port.dtype.word], tuple(size if size >= 0 else None for size in port.shape[: port.rank])
            )
            for port in _abi.entries(library.gesso_part_input, library.gesso_context_part(opened.context))
        }

    @property
    def info(self) -> ModelInfo:
        return self._model.info

    def run(self, inputs: Mapping[str, ArrayLike], out: Mapping[str, Array] | None = None) -> dict[str, Array]:
        """Returns the outputs by name: all of them in new arrays, or those that `out` has arrays for, in those."""
        arrays = _dense(inputs)
        given, context, results = tensors_of(arrays), self._model.context, {}
        if out is not None:
            _check_buffers(out)
            results = dict(out)

        def work() -> None:
            if out is None:
                _abi.call(library.gesso_context_bind, context, given, len(given))
                for t in _abi.entries(library.gesso_context_output, context):
                    results[_abi.text(t.name)] = np.empty(t.shape[: t.rank], DTYPES[t.dtype.word])
            _abi.call(library.gesso_context_run, context, given, len(given), tensors_of(results), len(results))

        with self._model.using(), Bars() as bars:
            _work.run(work, bars)
        return results

    def __call__(self, /, **inputs: ArrayLike) -> dict[str, Array]:
        return self.run(inputs)

    def refit(self, weights: Mapping[str, ArrayLike]) -> None:
        """Replaces weights by their checkpoint names: all that are given or, after an error, none."""
        arrays = _dense(weights)
        with Bars() as bars:
            part = self._part and self._part.encode()
            self._model.call(library.gesso_refit, part, tensors_of(arrays), len(arrays), listener=bars)

    def save(self, path: Path) -> None:
        """Writes an engine file."""
        with Bars() as bars:
            self._model.call(library.gesso_save_engine, string("path", path), listener=bars)

    def close(self) -> None:
        """Frees the memory now, and not when the object is collected."""
        self._model.close()

    def __enter__(self) -> "Engine":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
