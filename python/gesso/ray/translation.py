"""From flags to the library's options. A flag that is not named here sets the field of its own name."""

import functools
import math
import os
import re
from dataclasses import dataclass
from typing import Any

from gesso import _abi
from gesso._model import Lora, Request
from gesso._options import Options, anchored
from gesso.pictures import Pixels, read_pixels
from gesso.ray.flags import FLAGS, MODEL_GROUPS, Flag, Settings, parse_number

RENAMED = {"mask-alpha": "mask_by_alpha", "mask-invert": "invert_mask", "dump-ir": "dump_ir_dir"}
FOR_FILES = ("count", "output", "prefix", "format", "quality", "save-latents")
FOR_CONTROLS = ("canny", "control-image", "control-filter", "control-strength", "control-start", "control-end")
FOR_OTHER_MODELS = ("model", "lora", "control-net", "control-pooling", "refiner", "image-size")
PATHS = ("MODEL", "DIR", "YAML", "FILE.json")
# A flag that would do nothing is a slip. Each of these needs one of the flags beside it.
COMPANY = {
    "strength": ("init-image",),
    **dict.fromkeys(("mask-blur", "mask-fill"), ("mask", "mask-alpha", "outpaint")),
    "mask-invert": ("mask", "mask-alpha"),
    "mask-padding": ("only-masked",),
    **dict.fromkeys(
        ("control-strength", "control-start", "control-end"),
        ("control-image", "control-net", "control-filter", "canny"),
    ),
    "refiner-at": ("refiner",),
    "taesd-preview-only": ("taesd",),
    **dict.fromkeys(("hires-steps", "hires-strength", "hires-upscaler"), ("hires-scale",)),
}
# Below these, the library would take a value for "the usual one".
LEAST = {"eta": 0, "strength": 0, "hires-scale": 1, "beta-start": math.ulp(0), "beta-end": math.ulp(0)}


@dataclass(frozen=True)
class Opening:
    """What each worker opens. Paths are absolute, since a worker's current folder is its own."""

    model: str | None
    options: dict[str, Any]
    loras: list[Lora]
    nets: list[tuple[str, bool]]  # and whether each averages its results
    refiner: str | None


def _each(settings: Settings, name: str, count: int) -> list[Any]:
    """One value serves every ControlNet."""
    values: list[Any] = settings.get(name, [None])
    if len(values) not in (1, count):
        raise ValueError(
            f"--{name} is given {len(values)} times; give it once, or once for each of the {count} ControlNets"
        )
    return values if len(values) == count else values * count


def _lora(argument: str) -> Lora:
    """A file's name may have a colon of its own."""
    if os.path.exists(argument) or ":" not in argument:
        return anchored(argument), math.nan
    path, _, weight = argument.rpartition(":")
    return anchored(path), parse_number("lora", weight)


def _pooling(settings: Settings, count: int) -> list[bool]:
    choices = _each(settings, "control-pooling", count)
    if wrong := set(choices) - {None, "auto", "average"}:
        raise ValueError(f"--control-pooling takes auto|average, not '{wrong.pop()}'")
    return [choice == "average" for choice in choices]


def _as_option(flag: Flag, value: Any) -> Any:
    if flag.kind == "LIST":
        return ",".join(value)
    if flag.name == "prediction":
        return {"eps": "epsilon", "v_prediction": "v"}.get(value, value)
    return anchored(value) if flag.argument in PATHS else value


def opening_for(settings: Settings) -> Opening:
    options: dict[str, Any] = {"allow_network": True, "keep_parts": True}
    for name, value in settings.items():
        flag = FLAGS[name]
        if flag.group in MODEL_GROUPS and name not in FOR_OTHER_MODELS:
            options[RENAMED.get(name, flag.field)] = _as_option(flag, value)
    if "max_vram" in options:
        if options["max_vram"] <= 0:
            raise ValueError("--max-vram takes a size in GB, such as 6.5")
        options["max_vram"] = math.ceil(options["max_vram"] * 1e9)
    if "image-size" in settings:
        if not (size := re.fullmatch("([0-9]+)(?:x([0-9]+))?", settings["image-size"])):
            raise ValueError("--image-size takes a side such as 512, or a size such as 768x512")
        options |= {"image_width": int(size[1]), "image_height": int(size[2] or size[1])}
    nets = [anchored(net) for net in settings.get("control-net", [])]
    pooled = _pooling(settings, len(nets or settings.get("control-pooling", [])))
    if not nets:
        options["control_pooling"] = sum(pools << index for index, pools in enumerate(pooled))
    Options(_abi.OpenOptions, options)  # a mistake is to show before any worker starts
    model, refiner = (anchored(settings[name]) if name in settings else None for name in ("model", "refiner"))
    loras = [_lora(argument) for argument in settings.get("lora", [])]
    return Opening(model, options, loras, list(zip(nets, pooled, strict=False)), refiner)


@functools.lru_cache(maxsize=16)
def _picture(path: str) -> Pixels:
    return read_pixels(path)[0]


def _colour(text: str) -> int:
    digits = {"white": "ffffff", "black": "000000"}.get(text.lower(), text.removeprefix("#"))
    if not re.fullmatch("[0-9a-fA-F]{6}", digits):
        raise ValueError(f"--background takes white, black or a colour such as 808080, not '{text}'")
    return int(digits, 16)


def _margins(text: str) -> list[int]:
    margins = re.split("[, :]+", text.strip(", :"))
    if len(margins) not in (1, 4) or not all(re.fullmatch("[0-9]+", margin) for margin in margins):
        raise ValueError(f"--outpaint takes one margin in pixels, or LEFT,TOP,RIGHT,BOTTOM, not '{text}'")
    return [int(margin) for margin in margins * (4 // len(margins))]


def _sigmas(text: str) -> list[float]:
    if not (words := re.findall(r"[^\s,\[\]]+", text)):
        raise ValueError("--sigmas takes a list such as 14.6,3,0.7,0")
    return [parse_number("sigmas", word) for word in words]


def _whole_if_it_is(number: float) -> float:
    """The option refuses a fraction."""
    return int(number) if number.is_integer() else number


READERS: dict[str, Any] = {
    "init-image": _picture,
    "mask": _picture,
    "background": _colour,
    "outpaint": _margins,
    "sigmas": _sigmas,
    "mask-padding": _whole_if_it_is,
    "taesd": anchored,
    "noise-level": _whole_if_it_is,
}


def _filter(text: str) -> dict[str, Any]:
    if thresholds := re.fullmatch("canny:([0-9]+)[, :]+([0-9]+)", text):
        return {"filter": "canny", "canny_low": int(thresholds[1]), "canny_high": int(thresholds[2])}
    return {"filter": text}


def _controls(settings: Settings) -> list[dict[str, Any]]:
    """Without --control-net, these are the model's own."""
    named = max(len(settings.get(name, [])) for name in ("control-image", "control-filter"))
    count = len(settings.get("control-net", [])) or named or int(settings.get("canny", False))
    usual_filter = "canny" if settings.get("canny") else "none"
    controls = [_filter(usual_filter if text is None else text) for text in _each(settings, "control-filter", count)]
    for field in ("image", "strength", "start", "end"):
        for control, text in zip(controls, _each(settings, f"control-{field}", count), strict=True):
            if text is not None:
                control[field] = _picture(text) if field == "image" else parse_number(f"control-{field}", text)
    return controls


def request_for(settings: Settings) -> Request:
    fields = {}
    for name, value in settings.items():
        if name in COMPANY and all(settings.get(other, False) is False for other in COMPANY[name]):
            raise ValueError(f"--{name} needs --{COMPANY[name][0]}")
        if name in LEAST and value < LEAST[name]:
            raise ValueError(f"--{name} cannot be as low as {value:g}")
        if FLAGS[name].concerns_one_picture and name not in FOR_FILES + FOR_CONTROLS:
            fields[RENAMED.get(name, FLAGS[name].field)] = READERS[name](value) if name in READERS else value
    if "threshold-ratio" in settings or "threshold-floor" in settings:
        fields["thresholding"] = True
    return Request(fields, _controls(settings))
