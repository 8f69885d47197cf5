"""The price of int8 on trained weights, and other people's quantised files."""

import math
import tempfile
from collections.abc import Iterator
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import diffusers
import huggingface_hub
import numpy as np
import onnxruntime
import transformers
from onnxruntime import quantization
from skimage import data, transform

from tools import program
from tools.demo_model import check
from tools.exported import exported
from tools.parity_onnx import run_onnx_runtime
from tools.parity_support import Results, inputs_from_a_photograph, is_served, served_vae
from tools.reference import models
from tools.seeded import Array, relative_error

INT8 = "--precision=int8"
LEAST_COSINE, LEAST_DECIBELS = 0.99, 40
SENTENCES = [
    "A red house on a hill.",
    "The quick brown fox jumps over the lazy dog, twice over.",
    "Interest rates rose by a quarter of a point on Tuesday, the third increase this year.",
    "How do I undo my last commit without losing the changes?",
    "Whisk the eggs with sugar until pale, then fold in the flour.",
    "ok",
    "Die Katze schläft auf dem Sofa.",
    "The mitochondrion converts nutrients into energy that the cell can use.",
]
PHOTOGRAPHS = ["chelsea", "rocket", "coffee", "astronaut", "camera", "clock", "coins", "moon", "page"]
PHOTOGRAPHS += ["brick", "grass", "gravel"]
# Whether each must keep every top class in int8. ResNet-50 does not, as docs/int8.md says: its count is only printed.
CLASSIFIERS = {"google/vit-base-patch16-224": True, "microsoft/resnet-50": False}


def sentence_vectors(states: Array, mask: Array) -> Array:
    sums: Array = (states * mask[..., None]).sum(1)
    return np.asarray(sums / np.linalg.norm(sums, axis=-1, keepdims=True))


def sentences() -> Results:
    if not is_served(name := "Xenova/all-MiniLM-L6-v2"):
        yield name, "the hub does not serve it"
        return
    tokens = dict(transformers.AutoTokenizer.from_pretrained(name)(SENTENCES, padding=True, return_tensors="np"))
    plain = Path(huggingface_hub.hf_hub_download(name, "onnx/model.onnx"))
    expected = sentence_vectors(run_onnx_runtime(plain, tokens)["last_hidden_state"], tokens["attention_mask"])
    with tempfile.TemporaryDirectory() as folder:
        dynamic = Path(folder, "dynamic.onnx")
        quantization.quantize_dynamic(plain, dynamic, per_channel=True)
        for label, path in {"in int8": plain, "as ONNX Runtime quantises it dynamically": dynamic}.items():
            states = program.run_network(path, "network", tokens, INT8)["last_hidden_state"]
            cosines = (sentence_vectors(states, tokens["attention_mask"]) * expected).sum(-1)
            yield f"MiniLM {label}: one less its least cosine", float(1 - cosines.min()), 1 - LEAST_COSINE


def photographs() -> Array:
    pictures = [np.atleast_3d(getattr(data, name)()) * np.ones(3) / 255 for name in PHOTOGRAPHS]
    pixels = np.stack([transform.resize(picture, (224, 224)) for picture in pictures])
    return np.asarray(2 * pixels.transpose(0, 3, 1, 2) - 1, np.float32)


class Samples(quantization.CalibrationDataReader):
    def __init__(self, pixels: Array) -> None:
        self.rows: Iterator[Array] = iter(pixels)

    def get_next(self) -> Any:
        return next(({"pixel_values": row[None]} for row in self.rows), None)


def least_cosine(a: Array, b: Array) -> float:
    return float(((a * b).sum(-1) / np.linalg.norm(a, axis=-1) / np.linalg.norm(b, axis=-1)).min())


def classifier(name: str, keeps_top_classes: bool) -> Results:
    """In int8, and from a file with ONNX Runtime's pairs of QuantizeLinear and DequantizeLinear.

    That file may have its own error, as ONNX Runtime shows it, and that of int8. The two add in squares.
    """
    path, pixels = exported("traced", name) / "model.onnx", photographs()
    (expected,) = run_onnx_runtime(path, {"pixel_values": pixels}).values()
    (actual,) = program.run_network(path, "network", {"pixel_values": pixels}, INT8).values()
    cosine, changed = least_cosine(actual, expected), int((actual.argmax(-1) != expected.argmax(-1)).sum())
    price = f"{name} in int8 has a least cosine of {cosine:.4f}, and changes {changed} top classes"
    if keeps_top_classes:
        yield price, changed
    with tempfile.TemporaryDirectory() as folder:
        paired = Path(folder, "paired.onnx")
        quantization.quantize_static(path, paired, Samples(pixels), per_channel=True)
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        (theirs,) = onnxruntime.InferenceSession(paired, options).run(None, {"pixel_values": pixels})
        (ours,) = program.run_network(paired, "network", {"pixel_values": pixels}).values()
        limit = math.hypot(relative_error(theirs, expected), relative_error(actual, expected))
        yield f"{price}; with pairs", relative_error(ours, expected), limit


def demo_model() -> Results:
    pictures = [check.paint(scene.caption(), "-s", i, INT8) for i, scene in enumerate(check.HELD_OUT)]
    wrong = len(pictures) - sum(map(check.shows, pictures, check.HELD_OUT))
    yield f"the demo model in int8: of {len(pictures)} held-out pictures, those that are wrong", wrong


def real_vae() -> Results:
    folder = served_vae()
    if not folder:
        yield "a published VAE", "the hub serves none"
        return
    pipe = SimpleNamespace(vae=diffusers.AutoencoderKL.from_pretrained(folder / "vae"))
    _, latents = inputs_from_a_photograph(pipe)
    actual = program.run_network(folder / "vae", "vae_decoder", latents, INT8)["sample"]
    error = float(np.sqrt(np.mean((actual - models.run_network(pipe, "vae_decoder", latents)["sample"]) ** 2))) / 2
    yield f"{folder.name} in int8, at {-20 * math.log10(error):.1f} dB: its error", error, 10 ** (-LEAST_DECIBELS / 20)


def prices() -> Results:
    yield from real_vae()
    yield from sentences()
    for name, keeps_top_classes in CLASSIFIERS.items():
        if is_served(name):
            yield from classifier(name, keeps_top_classes)
        else:
            yield name, "the hub does not serve it"
    yield from demo_model()


GROUPS = {"int8": prices}
