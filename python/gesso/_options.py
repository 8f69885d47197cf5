"""From Python's values to the fields of an options struct. ctypes alone would wrap a number around, or take any object
for a flag."""

import ctypes
import difflib
import numbers
import os
from collections.abc import Mapping, Sequence
from ctypes import POINTER, c_bool, c_char_p, c_double, c_float, c_void_p
from typing import Any, Generic, TypeVar

import numpy as np

from gesso import _abi

Path = str | os.PathLike[str]
Struct = TypeVar("Struct", bound=ctypes.Structure)


def wrong_type(name: str, wanted: str, value: object) -> TypeError:
    return TypeError(f"{name} must be {wanted}, not {type(value).__name__}")


def string(name: str, value: object) -> bytes:
    if not isinstance(value, str | os.PathLike):
        raise wrong_type(name, "a string", value)
    encoded = os.fsencode(value) if isinstance(value, os.PathLike) else value.encode(errors="surrogateescape")
    if b"\0" in encoded:
        raise ValueError(f"{name} holds a null character")
    return encoded


def anchored(value: Any) -> Any:
    """A path that exists, made to outlast a change of the current folder. Anything else, such as a hub name, stays."""
    return os.path.abspath(value) if isinstance(value, str | os.PathLike) and os.path.exists(value) else value


def integer(name: str, value: object, kind: Any = ctypes.c_int) -> int:
    if not isinstance(value, numbers.Integral) or isinstance(value, bool):
        raise wrong_type(name, "a whole number", value)
    if kind(int(value)).value != value:
        raise ValueError(f"{name} is out of range: {value}")
    return int(value)


def number(name: str, value: object) -> float:
    if not isinstance(value, numbers.Real) or isinstance(value, bool):
        raise wrong_type(name, "a number", value)
    return float(value)


def items(name: str, value: object) -> Sequence[Any]:
    if isinstance(value, np.ndarray) and value.ndim:
        return list(value)
    if not isinstance(value, list | tuple):
        raise wrong_type(name, "a list", value)
    return value


def listed(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [value]


def settable_fields(kind: type[ctypes.Structure]) -> dict[str, Any]:
    """The rest are the binding's own."""
    own = {"size", *_abi.LENGTHS.values()}
    return {
        name: field
        for name, field, *_ in kind._fields_
        if name not in own and field is not c_void_p and not hasattr(field, "_argtypes_")
    }


class Options(Generic[Struct]):
    """A struct with the library's defaults and some changes. It holds on to all that the struct points at."""

    def __init__(self, kind: type[Struct], changes: Mapping[str, Any]) -> None:
        self.struct: Struct = kind()
        self._kept: list[object] = []
        getattr(_abi.library, _abi.DEFAULTS[kind])(self.struct, ctypes.sizeof(kind))
        fields = settable_fields(kind)
        for name, value in changes.items():
            if name not in fields:
                near = difflib.get_close_matches(name, fields, 1)
                raise TypeError(f"there is no option {name!r}" + (f"; did you mean {near[0]!r}?" if near else ""))
            if value is None:
                continue
            if name in _abi.LENGTHS:
                setattr(self.struct, name, self._convert(name, fields[name]._type_ * len(items(name, value)), value))
                setattr(self.struct, _abi.LENGTHS[name], len(value))
            else:
                setattr(self.struct, name, self._convert(name, fields[name], value))

    def _convert(self, name: str, kind: Any, value: Any) -> Any:
        if kind is c_char_p:
            return string(name, value)
        if kind in (c_float, c_double):
            return number(name, value)
        if kind is c_bool:
            if not isinstance(value, bool | np.bool_):
                raise wrong_type(name, "True or False", value)
            return bool(value)
        if issubclass(kind, _abi.Choice):
            if not isinstance(value, str) or value not in kind.words:
                raise ValueError(f"{name} must be one of {', '.join(kind.words)}, not {value!r}")
            return kind.first + kind.words.index(value)
        if issubclass(kind, ctypes.Array):
            if len(items(name, value)) != kind._length_:
                raise ValueError(f"{name} must have {kind._length_} values, not {len(value)}")
            return kind(*(self._convert(f"each of {name}", kind._type_, item) for item in value))
        if kind is _abi.ModelPointer:
            if not isinstance(value, kind):
                raise wrong_type(name, "a model", value)
            return value
        if kind is POINTER(_abi.Image):
            self._kept.append(value)
            return ctypes.pointer(image_struct(name, value))
        if kind is POINTER(_abi.Control):
            self._kept.append(control := Options(_abi.Control, value))
            return ctypes.pointer(control.struct)
        return integer(name, value, kind)


def image_struct(name: str, pixels: object) -> _abi.Image:
    """It points into `pixels`, which must outlive it."""
    if not (isinstance(pixels, np.ndarray) and pixels.dtype == np.uint8 and pixels.ndim == 3):
        raise wrong_type(name, "an array of bytes, as height by width by channels", pixels)
    if not pixels.flags.c_contiguous:
        raise ValueError(f"{name} must be contiguous")
    height, width, channels = (integer(f"each side of {name}", side) for side in pixels.shape)
    return _abi.Image(width, height, channels, pixels.ctypes.data_as(POINTER(ctypes.c_uint8)))
