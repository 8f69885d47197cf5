"""Seeded LoRAs and embeddings, and what diffusers, PEFT and LyCORIS give with them."""

import json
import lzma

import numpy as np

from tests.cli.families import write
from tests.cli.support import REFERENCE, assert_agrees
from tools import setting_cases as cases
from tools.program import final_latents

EXPECTED = np.load(REFERENCE / "settings.npz")
LAYOUTS = json.loads(lzma.decompress((REFERENCE / "loras.json.xz").read_bytes()))
SMALL = cases.SMALL.flags()


def lora_tensors(name):
    return cases.lora_tensors(LAYOUTS[name])


def lora(name, path=None):
    return write(lora_tensors(name), path or f"{name}.safetensors", cases.LORA_NOTES.get(name))


def embedding(family, path=f"embeddings/{cases.EMBEDDING}.safetensors"):
    widths = {"tiny": {"emb_params": 64}, "sd2": {"emb_params": 128}, "sdxl": {"clip_l": 64, "clip_g": 128}}[family]
    return write({name: cases.embedding_vectors(width) for name, width in widths.items()}, path)


def assert_gives(case, model, *flags):
    assert_agrees(final_latents(model, *SMALL, "--precision", "fp32", *flags), EXPECTED[case])
