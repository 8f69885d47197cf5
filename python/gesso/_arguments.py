"""From the arguments of diffusers' pipelines to requests. Which pipeline is meant follows from which are given."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from PIL import Image

from gesso._model import ModelInfo, Request
from gesso._options import integer, listed, wrong_type
from gesso.errors import UnsupportedError
from gesso.generator import draw_seeds
from gesso.pictures import as_pictures, to_pixels

CELL, UPSCALER_CELL = 8, 4
MAX_PICTURES = 10_000
# The arguments that gesso has no counterpart for, each with the value at which it does nothing.
UNSUPPORTED: dict[str, object] = {
    **dict.fromkeys(("latents", "masked_image_latents", "timesteps", "ip_adapter_image", "ip_adapter_image_embeds")),
    **dict.fromkeys(f"{side}{name}" for side in ("", "negative_") for name in ("original_size", "target_size")),
    **dict.fromkeys(f"{side}{name}_embeds" for side in ("", "negative_") for name in ("prompt", "pooled_prompt")),
    "original_inference_steps": None,
    "crops_coords_top_left": (0, 0),
    "negative_crops_coords_top_left": (0, 0),
    "aesthetic_score": 6.0,
    "negative_aesthetic_score": 2.5,
    "guess_mode": False,
}
# The fields of gesso_generate_options that go by diffusers' names here.
RENAMED = {
    "steps": "num_inference_steps",
    "cfg_scale": "guidance_scale",
    "init_image": "image",
    "mask": "mask_image",
    "controls": "control_image",
}


@dataclass(frozen=True)
class Arguments:
    prompt: Any
    negative_prompt: Any
    image: Any
    mask_image: Any
    control_image: Any
    width: int | None
    height: int | None
    steps: int | None
    guidance: float | None
    strength: float | None
    per_prompt: int | None
    generator: Any
    seed: int | None
    padding: int | None
    control_scale: Any
    control_start: Any
    control_end: Any
    control_filter: Any
    fields: Mapping[str, Any]  # of gesso_generate_options


def without_unsupported(options: Mapping[str, Any], prompt: object, negative_prompt: object) -> dict[str, Any]:
    harmless = UNSUPPORTED | {"prompt_2": prompt, "negative_prompt_2": negative_prompt}
    for name, value in options.items():
        if name in RENAMED:
            raise TypeError(f"there is no option {name!r}; did you mean {RENAMED[name]!r}?")
        plain = isinstance(value, int | float | str | tuple | list)
        if name in harmless and value is not None and not (plain and value == harmless[name]):
            raise UnsupportedError(f"gesso does not take {name}; docs/python.md lists what differs from diffusers")
    return {name: value for name, value in options.items() if name not in harmless}


def _or(value: Any, default: Any) -> Any:
    return default if value is None else value


def _spread(name: str, values: Sequence[Any], count: int, what: str) -> Sequence[Any]:
    if len(values) not in (1, count):
        raise ValueError(f"{name} has {len(values)} values, for {count} {what}")
    return values if len(values) == count else list(values) * count


def _with_defaults(a: Arguments, info: ModelInfo) -> Arguments:
    """Those of the diffusers class that takes these arguments, unless the model was distilled and brings its own."""
    xl, steered = "sdxl" in (info.family or ""), a.control_image is not None
    steps, strength, scale = 50, None, 1.0
    guidance = 5.0 if xl else 7.5
    if info.family == "x4-upscaler":
        steps, guidance = 75, 9.0
    elif a.mask_image is not None or a.fields.get("mask_by_alpha") or a.fields.get("outpaint"):
        strength, scale = (0.9999, 1.0) if xl else (1.0, 0.5)
        guidance = guidance if steered else 7.5
    elif a.image is not None:
        strength = 0.3 if xl and not steered else 0.8
        scale = 0.8
    if info.steps:
        steps, guidance = info.steps, info.cfg_scale or 8.5
    return replace(
        a,
        steps=_or(a.steps, steps),
        guidance=_or(a.guidance, guidance),
        strength=_or(a.strength, strength),
        control_scale=_or(a.control_scale, scale),
    )


def _hints(value: Any, net_count: int) -> list[list[Image.Image]]:
    """For each prompt, one for each ControlNet. A flat list is by ControlNets, unless there is only one."""
    if value is None:
        return [[]]
    if isinstance(value, list | tuple) and value and isinstance(value[0], list | tuple):
        return [as_pictures("control_image", row) for row in value]
    pictures = as_pictures("control_image", value)
    return [[picture] for picture in pictures] if net_count == 1 else [pictures]


def _controls(a: Arguments, hints: Sequence[Image.Image], net_count: int) -> list[dict[str, Any]]:
    count = net_count or len(hints)
    columns = {
        "image": ("control_image", [to_pixels(hint.convert("RGB")) for hint in hints]),
        "strength": ("controlnet_conditioning_scale", listed(a.control_scale)),
        "start": ("control_guidance_start", listed(a.control_start)),
        "end": ("control_guidance_end", listed(a.control_end)),
        "filter": ("control_filter", listed(a.control_filter)),
    }
    spread = {field: _spread(name, values, count, "ControlNets") for field, (name, values) in columns.items()}
    return [{field: values[i] for field, values in spread.items()} for i in range(count)]


def _size(a: Arguments, info: ModelInfo, picture: Image.Image | None) -> tuple[int | None, int | None]:
    """Plain inpainting paints at the model's own size, and the rest at the picture's, in whole cells."""
    if picture is None:
        return a.width, a.height
    own = (info.width, info.height) if a.mask_image is not None and a.control_image is None else picture.size
    width, height = integer("width", _or(a.width, own[0])), integer("height", _or(a.height, own[1]))
    if min(width, height) < CELL:
        raise ValueError(f"the picture would be {width}x{height}, but a side must be at least {CELL}")
    return width - width % CELL, height - height % CELL


def _picture_fields(
    a: Arguments, info: ModelInfo, image: Image.Image | None, mask: Image.Image | None, hints: Sequence[Image.Image]
) -> dict[str, Any]:
    width, height = a.width, a.height
    if info.family != "x4-upscaler":
        width, height = _size(a, info, image or next(iter(hints), None))
    elif image:
        whole_cells = max(image.width // UPSCALER_CELL, 1), max(image.height // UPSCALER_CELL, 1)
        image = image.resize((whole_cells[0] * UPSCALER_CELL, whole_cells[1] * UPSCALER_CELL), Image.Resampling.BICUBIC)
    if mask and not a.fields.get("mask_by_alpha"):
        mask = mask.convert("L")
    if image and mask and mask.size != image.size:  # diffusers brings each to the size that is painted
        size = image.size if a.padding is not None or not (width and height) else (width, height)
        image, mask = (picture.resize(size, Image.Resampling.LANCZOS) for picture in (image, mask))
    fields = {
        "width": width,
        "height": height,
        "init_image": image and to_pixels(image),
        "mask": mask and to_pixels(mask),
    }
    return fields if a.padding is None else fields | {"only_masked": True, "mask_padding": a.padding}


def _runs(seeds: Sequence[tuple[int, str]]) -> list[tuple[int, str, int]]:
    """Pictures whose seeds follow each other can share their work. Gives each run's first seed, noise and length."""
    runs: list[tuple[int, str, int]] = []
    for seed, rng in seeds:
        if runs:
            first, kind, length = runs[-1]
            if (seed, rng) == (first + length, kind):
                runs[-1] = (first, kind, length + 1)
                continue
        runs.append((seed, rng, 1))
    return runs


def requests_for(a: Arguments, info: ModelInfo, net_count: int) -> list[Request]:
    """In the order of diffusers' results: by prompt, and within each by seed."""
    if net_count and a.control_image is None:
        if a.image is None or a.mask_image is not None:
            raise ValueError("a pipeline with a ControlNet needs a control_image")
        a = replace(a, image=None, control_image=a.image)
    if a.strength is not None and a.image is None:
        raise ValueError("strength needs an image to start from")
    a = _with_defaults(a, info)
    batch = {
        "prompt": listed(a.prompt),
        "negative_prompt": listed(a.negative_prompt),
        "image": [None] if a.image is None else as_pictures("image", a.image),
        "mask_image": [None] if a.mask_image is None else as_pictures("mask_image", a.mask_image),
        "control_image": _hints(a.control_image, net_count),
    }
    count, each = max(map(len, batch.values())), integer("num_images_per_prompt", _or(a.per_prompt, 1))
    if not 0 < count * each <= MAX_PICTURES:
        raise ValueError(f"a call paints from 1 to {MAX_PICTURES} pictures, not {count * each}")
    rows = list(zip(*(_spread(name, values, count, "prompts") for name, values in batch.items()), strict=True))
    seeds, requests = draw_seeds(a.generator, a.seed, count * each), []
    for i, (prompt, negative, image, mask, hints) in enumerate(rows):
        if not isinstance(prompt, str):
            raise wrong_type("prompt", "a string or a list of them", prompt)
        fields = {"prompt": prompt, "negative_prompt": negative, "plain_prompt": True, "steps": a.steps}
        fields |= {"cfg_scale": a.guidance, "strength": a.strength, **_picture_fields(a, info, image, mask, hints)}
        controls = _controls(a, hints, net_count)
        for seed, rng, length in _runs(seeds[i * each : (i + 1) * each]):
            requests.append(Request({**fields, "seed": seed, "rng": rng, **a.fields}, controls, count=length))
    return requests
