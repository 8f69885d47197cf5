"""Whole models in PyTorch's and GGUF's containers. `make parity` does the same with files from their own libraries."""

import shutil
import struct
import zipfile
from pathlib import Path

import pytest

from tests.cli.families import assert_paints, original, stated, weights
from tests.cli.support import QUICK, REFERENCE, refusal
from tools import seeded
from tools.program import gesso


def string(text):
    return b"X" + struct.pack("<I", len(text)) + text.encode()


def numbers(*values):
    return b"".join(b"J" + struct.pack("<i", value) for value in values)


def write_pytorch(path, tensors, wrapper=None):
    """The zip layout, with its pickle spelled out: a dictionary of calls to _rebuild_tensor_v2."""
    program = b"}("
    with zipfile.ZipFile(path, "w") as archive:
        for key, (name, tensor) in enumerate(tensors.items()):
            archive.writestr(f"archive/data/{key}", tensor.tobytes())
            storage = (
                b"("
                + string("storage")
                + b"ctorch\nHalfStorage\n"
                + string(str(key))
                + string("cpu")
                + numbers(tensor.size)
                + b"tQ"
            )
            strides = [stride // 2 for stride in tensor.copy(order="C").strides]
            place = numbers(0) + b"(" + numbers(*tensor.shape) + b"t(" + numbers(*strides) + b"t"
            program += string(name) + b"ctorch._utils\n_rebuild_tensor_v2\n(" + storage + place + b"\x89}tR"
        program += b"u"
        archive.writestr(
            "archive/data.pkl", b"\x80\x02" + (b"}" + string(wrapper) + program + b"s" if wrapper else program) + b"."
        )
    return path


def write_gguf(path, tensors):
    header, data = b"GGUF" + struct.pack("<IQQ", 3, len(tensors), 0), bytearray()
    for name, tensor in tensors.items():
        header += struct.pack(
            f"<Q{len(name)}sI{tensor.ndim}QIQ", len(name), name.encode(), tensor.ndim, *tensor.shape[::-1], 1, len(data)
        )
        data += tensor.tobytes() + bytes(-tensor.nbytes % 32)
    path.write_bytes(header + bytes(-len(header) % 32) + data)
    return path


@pytest.mark.parametrize("name", ["tiny", "sd2", "sdxl"])
def test_a_checkpoint_in_either_container(name):
    assert_paints(write_pytorch(Path("a.ckpt"), original(name), "state_dict"), name, *stated(name))
    assert_paints(write_gguf(Path("a.gguf"), original(name)), name, *stated(name))
    gesso("compile", "-m", "a.ckpt", "-o", "a.gesso", *stated(name))
    gesso("convert", "-m", "a.gguf", "--to", "safetensors", "-o", "a.safetensors", *stated(name))
    for model in ("a.gesso", "a.safetensors"):
        assert_paints(model, name)


def test_case_8_a_folder_of_bin_files_with_shards(folder_of):
    folder = shutil.copytree(folder_of("tiny"), Path("tiny"), ignore=shutil.ignore_patterns("*.safetensors"))
    write_pytorch(folder / "unet/diffusion_pytorch_model.bin", weights("tiny", "unet"))
    write_pytorch(folder / "vae/diffusion_pytorch_model.fp16.bin", weights("tiny", "vae"))
    text = weights("tiny", "text_encoder")
    places = {name: f"pytorch_model-0000{1 + i % 2}-of-00002.bin" for i, name in enumerate(text)}
    for shard in set(places.values()):
        write_pytorch(folder / "text_encoder" / shard, {name: text[name] for name in text if places[name] == shard})
    seeded.write_json(folder / "text_encoder/pytorch_model.bin.index.json", {"weight_map": places})
    assert_paints(folder, "tiny")


def test_an_embedding_as_a1111_saves_it():
    path = REFERENCE / "containers/embedding.pt"
    assert gesso("inspect", path)["kind"] == "embedding"
    assert "a textual inversion embedding" in refusal("generate", "-m", path, *QUICK)
