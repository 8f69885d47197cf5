"""gesso.h, for ctypes. A field that is added to an options struct here is a keyword argument at once.

Each class has the name of its C type, and tests/python/test_abi.py compares the two.
"""

from collections.abc import Iterator
from ctypes import (
    CDLL,
    CFUNCTYPE,
    POINTER,
    Structure,
    c_bool,
    c_char,
    c_char_p,
    c_double,
    c_float,
    c_int,
    c_int64,
    c_size_t,
    c_uint,
    c_uint8,
    c_uint32,
    c_void_p,
)
from importlib import resources
from itertools import count, takewhile
from typing import Any, ClassVar

from gesso import errors

MAX_RANK = 8
Shape = c_int64 * MAX_RANK


class Choice(c_int):
    """An enum. Python spells its values as the words that end their names in C."""

    words: ClassVar[tuple[str, ...]]
    first: ClassVar[int] = 0

    @property
    def word(self) -> str | None:
        return dict(enumerate(self.words, self.first)).get(self.value)


class Status(Choice):
    words = ("ok", *errors.BY_STATUS)


class Dtype(Choice):
    words, first = ("f32", "f16", "i8", "i32", "i64", "bool", "f64", "u8"), 1


class LogLevel(Choice):
    words = ("warning", "note", "debug")


class Stage(Choice):
    words = ("download", "load", "encode_text", "sample", "decode", "write", "encode_picture")


class Precision(Choice):
    words = ("default", "fp32", "fp16", "bf16", "int8")


class Prediction(Choice):
    words = ("default", "epsilon", "v", "sample")


class Rng(Choice):
    words = ("cuda", "cpu")


class Compat(Choice):
    words = ("diffusers", "a1111")


class Resize(Choice):
    words = ("stretch", "crop")


class Fill(Choice):
    words = ("original", "blur", "noise", "nothing")


class Filter(Choice):
    words = ("none", "canny")


class ModelPointer(c_void_p):
    pass


class Error(Structure):
    _fields_ = (("status", Status), ("message", c_char * 1020))


class Tensor(Structure):
    _fields_ = (
        ("name", c_char_p),
        ("dtype", Dtype),
        ("rank", c_int),
        ("shape", Shape),
        ("data", c_void_p),
        ("device", c_int),
    )


class Progress(Structure):
    _fields_ = (("stage", Stage), ("subject", c_char_p), ("done", c_int64), ("total", c_int64))


class Image(Structure):
    _fields_ = (
        ("width", c_int),
        ("height", c_int),
        ("channels", c_int),
        ("pixels", POINTER(c_uint8)),
        ("seed", c_int64),
        ("parameters", c_char_p),
        ("latents", Tensor),
    )


class Preview(Structure):
    _fields_ = (("image", POINTER(Image)), ("index", c_int), ("step", c_int), ("steps", c_int))


LogCallback = CFUNCTYPE(None, c_void_p, LogLevel, c_char_p)
ProgressCallback = CFUNCTYPE(None, c_void_p, POINTER(Progress))
CancelCallback = CFUNCTYPE(c_bool, c_void_p)
PreviewCallback = CFUNCTYPE(None, c_void_p, POINTER(Preview))
ImageCallback = CFUNCTYPE(c_bool, c_void_p, POINTER(Image), c_int)


class OpenOptions(Structure):
    _fields_ = (
        ("size", c_size_t),
        ("part", c_char_p),
        ("vae", c_char_p),
        ("device", c_char_p),
        ("isa", c_char_p),
        ("precision", Precision),
        ("threads", c_int),
        ("clip_skip", c_int),
        ("allow_network", c_bool),
        ("keep_parts", c_bool),
        ("min_shapes", c_char_p),
        ("opt_shapes", c_char_p),
        ("max_shapes", c_char_p),
        ("max_batch_size", c_int),
        ("image_width", c_int),
        ("image_height", c_int),
        ("cache_dir", c_char_p),
        ("disabled_passes", c_char_p),
        ("dump_ir_dir", c_char_p),
        ("compare_layers", c_bool),
        ("user", c_void_p),
        ("on_log", LogCallback),
        ("on_progress", ProgressCallback),
        ("should_cancel", CancelCallback),
        ("on_layer", c_void_p),
        ("on_pass", c_void_p),
        ("text_encoder", c_char_p),
        ("text_encoder_2", c_char_p),
        ("config", c_char_p),
        ("family", c_char_p),
        ("prediction", Prediction),
        ("native_size", c_int),
        ("in_channels", c_int),
        ("ema", c_bool),
        ("describe_only", c_bool),
        ("no_hashes", c_bool),
        ("lora_dir", c_char_p),
        ("embedding_dir", c_char_p),
        ("control_nets", POINTER(c_char_p)),
        ("control_net_count", c_size_t),
        ("control_pooling", c_uint),
        ("dims", c_char_p),
        ("cpu_ops", c_char_p),
        ("device_ops", c_char_p),
        ("fp32_ops", c_char_p),
        ("no_fallback", c_bool),
        ("max_vram", c_size_t),
        ("calibrate", c_bool),
        ("calibration", c_char_p),
    )


class Lora(Structure):
    _fields_ = (("path", c_char_p), ("unet_weight", c_float), ("text_weight", c_float))


class ModelInfo(Structure):
    _fields_ = (
        ("name", c_char_p),
        ("kind", c_char_p),
        ("precision", c_char_p),
        ("engine_version", c_int),
        ("clip_skip", c_int),
        ("width", c_int),
        ("height", c_int),
        ("threads", c_int),
        ("isa", c_char_p),
        ("family", c_char_p),
        ("prediction", c_char_p),
        ("summary", c_char_p),
        ("has_ema", c_bool),
        ("unused_tensors", c_int),
        ("steps", c_int),
        ("cfg_scale", c_float),
        ("sampler", c_char_p),
        ("schedule", c_char_p),
    )


class Part(Structure):
    _fields_ = (("name", c_char_p), ("weight_bytes", c_size_t), ("reserved_bytes", c_size_t), ("device", c_char_p))


class Port(Structure):
    _fields_ = (
        ("name", c_char_p),
        ("dtype", Dtype),
        ("rank", c_int),
        ("shape", Shape),
        ("typical", Shape),
        ("has_profile", c_bool),
        ("min", Shape),
        ("max", Shape),
        ("axis_names", c_char_p * MAX_RANK),
        ("is_shape_tensor", c_bool),
    )


class Control(Structure):
    _fields_ = (
        ("size", c_size_t),
        ("net", ModelPointer),
        ("part", c_char_p),
        ("image", POINTER(Image)),
        ("strength", c_double),
        ("start", c_double),
        ("end", c_double),
        ("filter", Filter),
        ("canny_low", c_int),
        ("canny_high", c_int),
    )


class GenerateOptions(Structure):
    _fields_ = (
        ("size", c_size_t),
        ("prompt", c_char_p),
        ("negative_prompt", c_char_p),
        ("sampler", c_char_p),
        ("schedule", c_char_p),
        ("width", c_int),
        ("height", c_int),
        ("steps", c_int),
        ("cfg_scale", c_float),
        ("rng", Rng),
        ("vae_tiling", c_bool),
        ("seed", c_int64),
        ("compat", Compat),
        ("plain_prompt", c_bool),
        ("skip_missing_loras", c_bool),
        ("noise_seed_delta", c_int64),
        ("eta", c_double),
        ("solver_type", c_char_p),
        ("solver_order", c_int),
        ("keep_solver_order", c_bool),
        ("thresholding", c_bool),
        ("threshold_ratio", c_float),
        ("threshold_floor", c_float),
        ("guidance_rescale", c_float),
        ("sigma_count", c_int),
        ("sigmas", POINTER(c_double)),
        ("zero_terminal_snr", c_bool),
        ("train_timesteps", c_int),
        ("beta_start", c_double),
        ("beta_end", c_double),
        ("init_image", POINTER(Image)),
        ("strength", c_double),
        ("resize", Resize),
        ("background", c_uint32),
        ("mask", POINTER(Image)),
        ("mask_by_alpha", c_bool),
        ("invert_mask", c_bool),
        ("only_masked", c_bool),
        ("mask_padding", c_int),
        ("mask_blur", c_float),
        ("mask_fill", Fill),
        ("outpaint", c_int * 4),
        ("controls", POINTER(POINTER(Control))),
        ("control_count", c_size_t),
        ("refiner", ModelPointer),
        ("refiner_at", c_double),
        ("hires_scale", c_double),
        ("hires_strength", c_double),
        ("hires_upscaler", c_char_p),
        ("hires_steps", c_int),
        ("noise_level", c_int),
        ("tile_size", c_int),
        ("batch_size", c_int),
        ("on_preview", PreviewCallback),
        ("user", c_void_p),
        ("fast", c_bool),
        ("guidance_start", c_double),
        ("guidance_end", c_double),
        ("cache_interval", c_int),
        ("cache_depth", c_int),
        ("token_downsampling", c_int),
        ("taesd", ModelPointer),
        ("taesd_previews_only", c_bool),
    )


class SaveOptions(Structure):
    _fields_ = (("size", c_size_t), ("format", c_char_p), ("quality", c_int))


class Device(Structure):
    _fields_ = (
        ("size", c_size_t),
        ("name", c_char_p),
        ("isa", c_char_p),
        ("usable", c_bool),
        ("threads", c_int),
        ("l2_bytes", c_size_t),
        ("l3_bytes", c_size_t),
        ("number", c_int),
        ("generation", c_int),
        ("memory_bytes", c_size_t),
        ("description", c_char * 256),
    )


# The fields that are lists, and those that hold their lengths.
LENGTHS = {"control_nets": "control_net_count", "sigmas": "sigma_count", "controls": "control_count"}
DEFAULTS = {
    OpenOptions: "gesso_open_options_defaults",
    Control: "gesso_control_defaults",
    GenerateOptions: "gesso_generate_options_defaults",
    SaveOptions: "gesso_save_options_defaults",
}

# The result, and then the arguments. After those, a function that returns a status takes a gesso_error.
PROTOTYPES: dict[str, tuple[Any, ...]] = {
    **{name: (None, POINTER(options), c_size_t) for options, name in DEFAULTS.items()},
    "gesso_version": (c_char_p,),
    "gesso_tensor_save": (Status, POINTER(Tensor), c_char_p),
    "gesso_open": (Status, c_char_p, POINTER(OpenOptions), POINTER(ModelPointer)),
    "gesso_close": (None, ModelPointer),
    "gesso_save_engine": (Status, ModelPointer, c_char_p),
    "gesso_refit": (Status, ModelPointer, c_char_p, POINTER(Tensor), c_size_t),
    "gesso_set_loras": (Status, ModelPointer, POINTER(Lora), c_size_t),
    "gesso_load_part": (Status, ModelPointer, c_char_p),
    "gesso_model_describe": (POINTER(ModelInfo), ModelPointer),
    "gesso_model_part": (POINTER(Part), ModelPointer, c_size_t),
    "gesso_part_input": (POINTER(Port), POINTER(Part), c_size_t),
    "gesso_text_decode": (Status, c_void_p, c_size_t, POINTER(c_char_p), POINTER(c_bool)),
    "gesso_text_free": (None, c_char_p),
    "gesso_generate_check": (Status, POINTER(GenerateOptions)),
    "gesso_generate_many": (Status, ModelPointer, POINTER(GenerateOptions), c_int, ImageCallback, c_void_p),
    "gesso_image_load": (Status, c_char_p, POINTER(POINTER(Image))),
    "gesso_image_free": (None, POINTER(Image)),
    "gesso_image_save_with": (Status, POINTER(Image), POINTER(SaveOptions), c_char_p),
    "gesso_check_writable": (Status, c_char_p),
    "gesso_image_check_path": (Status, c_char_p),
    "gesso_device_get": (c_bool, c_size_t, POINTER(Device)),
    "gesso_context_create": (Status, ModelPointer, c_char_p, POINTER(c_void_p)),
    "gesso_context_destroy": (None, c_void_p),
    "gesso_context_part": (POINTER(Part), c_void_p),
    "gesso_context_bind": (Status, c_void_p, POINTER(Tensor), c_size_t),
    "gesso_context_output": (POINTER(Tensor), c_void_p, c_size_t),
    "gesso_context_run": (Status, c_void_p, POINTER(Tensor), c_size_t, POINTER(Tensor), c_size_t),
}


def _load() -> CDLL:
    path = resources.files("gesso") / "libgesso_python.so"
    try:
        loaded = CDLL(str(path))
    except OSError as reason:
        raise ImportError(f"gesso's library does not load; docs/install.md lists what it needs: {reason}") from None
    for name, (result, *arguments) in PROTOTYPES.items():
        function = getattr(loaded, name)
        function.restype = result
        function.argtypes = [*arguments, POINTER(Error)] if result is Status else arguments
    return loaded


library = _load()


def text(string: bytes) -> str:
    return string.decode(errors="replace")


def entries(function: Any, owner: object) -> Iterator[Any]:
    """Of one of the library's lists, which end with NULL."""
    return (entry.contents for entry in takewhile(bool, (function(owner, index) for index in count())))


def call(function: Any, *arguments: object) -> None:
    """Calls a function that returns a status, and raises its error."""
    error = Error()
    if function(*arguments, error).value:
        raise errors.BY_STATUS.get(error.status.word, errors.Error)(text(error.message))
