"""The toy families, as folders and as single files, and what diffusers gives for them."""

import copy
import functools
import json
import lzma
import string
import struct
from pathlib import Path

import numpy as np

from tests.cli.support import REFERENCE, assert_agrees
from tools import cases, original_names, seeded
from tools.program import final_latents, run_network

RECIPES = json.loads(lzma.decompress((REFERENCE / "families.json.xz").read_bytes()))
EXPECTED = np.load(REFERENCE / "families.npz")
PAINTERS = [name for name in RECIPES if name not in cases.NEED_A_PICTURE]
PICTURE = cases.FAMILY_PICTURE.flags()
UNET, VAE = original_names.UNET_PREFIX, original_names.VAE_PREFIX
MARKER = np.zeros(0, np.float32)


@functools.cache
def original(name):
    """A family's tensors under their original names. Do not change them."""
    return original_names.single_file(RECIPES[name])


def weights(name, component):
    return {tensor: seeded.weight(tensor, shape) for tensor, shape in RECIPES[name]["weights"][component].items()}


def write(tensors, path="model.safetensors", notes=None):
    seeded.write_safetensors(Path(path), tensors, notes)
    return Path(path)


def write_with_letters(folder, name):
    tokens = ["!", *(letter + end for end in ("", "</w>") for letter in string.ascii_lowercase)]
    tokens += ["<|startoftext|>", "<|endoftext|>"]
    recipe = copy.deepcopy(RECIPES[name])
    for encoder in {"text_encoder", "text_encoder_2"} & recipe["weights"].keys():
        tokenizer = folder / encoder.replace("text_encoder", "tokenizer")
        seeded.write_json(tokenizer / "vocab.json", {token: i for i, token in enumerate(tokens)})
        (tokenizer / "merges.txt").write_text("#version: 0.2\n")
        recipe["documents"][f"{encoder}/config.json"]["vocab_size"] = len(tokens)
        next(shape for key, shape in recipe["weights"][encoder].items() if "token_embedding" in key)[0] = len(tokens)
    return seeded.write_pipeline(folder, recipe)


def read(path):
    content = Path(path).read_bytes()
    start = 8 + struct.unpack_from("<Q", content)[0]
    header = json.loads(content[8:start])
    header.pop("__metadata__")
    return {
        name: np.frombuffer(
            content, f"f{int(e['dtype'][1:]) // 8}", np.prod(e["shape"]), start + e["data_offsets"][0]
        ).reshape(e["shape"])
        for name, e in header.items()
    }


def without(tensors, *prefixes):
    return {name: tensor for name, tensor in tensors.items() if not name.startswith(prefixes)}


def only(tensors, prefix):
    return {name.removeprefix(prefix): tensor for name, tensor in tensors.items() if name.startswith(prefix)}


def renamed(tensors, rules):
    return {original_names.substitute(name, rules): tensor for name, tensor in tensors.items()}


def assert_paints(model, case, *flags):
    assert_agrees(final_latents(model, *PICTURE, *flags), EXPECTED[case if "/" in case else f"{case}/picture"])


def assert_parts_agree(model, name, *flags, parts=None):
    for part, inputs in cases.family_inputs(name, RECIPES[name]["documents"]).items():
        if parts and part not in parts:
            continue
        actual = run_network(model, part, inputs, *flags)
        expected = only(EXPECTED, f"{name}/{part}/")
        assert actual.keys() == expected.keys()
        for output, value in expected.items():
            assert_agrees(actual[output], value)


def assert_is_the_family(model, name, *flags):
    """By a picture, or by every part of a model that makes none from a prompt alone."""
    (assert_paints if name in PAINTERS else assert_parts_agree)(model, name, *flags)


def stated(name):
    """What a toy's single file cannot tell. Its seeded UNet has not learnt to predict anything."""
    return ("--prediction", "v") if name == "sd2" else ()
