"""Writes tests/reference/containers/: small weight files, and what the libraries that wrote them read back.

expected.json gives each tensor's type, shape, and the CRC-32 of its values as fp32.
"""

import argparse
import collections
import io
import json
import pickle
import struct
import sys
import tempfile
import types
import zipfile
import zlib
from pathlib import Path
from typing import Any

import gguf
import numpy as np
import safetensors.torch
import torch

OUT = Path(__file__).resolve().parents[2] / "tests/reference/containers"
BEYOND_32_BITS = 2**30 + 2**20  # elements of fp32
Q = gguf.GGMLQuantizationType
BLOCK_TYPES = [Q.Q4_0, Q.Q4_1, Q.Q5_0, Q.Q5_1, Q.Q8_0, Q.Q2_K, Q.Q3_K, Q.Q4_K, Q.Q5_K, Q.Q6_K]
TYPE_NAMES = {
    torch.float32: "fp32",
    torch.float16: "fp16",
    torch.float64: "fp64",
    torch.bfloat16: "bf16",
    torch.float8_e4m3fn: "fp8_e4m3",
    torch.float8_e5m2: "fp8_e5m2",
    torch.float8_e4m3fnuz: "fp8_e4m3fnuz",
    torch.float8_e5m2fnuz: "fp8_e5m2fnuz",
    torch.int64: "int64",
    torch.int32: "int32",
    torch.int8: "int8",
    torch.bool: "bool",
}
Tensors = dict[str, torch.Tensor]
expected: dict[str, dict[str, list[Any]]] = {}


def describe(type_name: str, values: Any) -> list[Any]:
    """Zeros lose their sign, and every NaN becomes one number."""
    plain = np.where(np.isnan(values), 12345, values).astype("<f4") + np.float32(0)
    return [type_name, list(values.shape), zlib.crc32(plain.tobytes())]


def expect(file: str, tensors: Tensors) -> None:
    expected[file] = {
        name: describe(TYPE_NAMES[t.dtype], t.detach().float().numpy())
        for name, t in tensors.items()
        if isinstance(t, torch.Tensor) and not name.startswith("unused")
    }


def load(path: Path, **options: Any) -> Any:
    return torch.load(path, weights_only=False, **options)


def number_types() -> Tensors:
    codes = torch.arange(256, dtype=torch.uint8)
    tensors = {
        name: codes.clone().view(dtype) if name.startswith("fp8") else (torch.randn(2, 3) * 40).to(dtype)
        for dtype, name in TYPE_NAMES.items()
    }
    unused = {"unused.u8": codes[:3].clone(), "unused.complex": torch.randn(2, dtype=torch.complex64)}
    return {**tensors, **unused, "empty": torch.zeros(0), "scalar": torch.tensor(2.5)}


def views() -> Tensors:
    shared = torch.randn(6, 8)
    with_attribute = torch.randn(2)
    with_attribute.origin = "a merge"
    return {
        "whole": shared,
        "tied": shared,
        "rows": shared[2:5],
        "columns": shared[1:, 3:7],
        "stepped": shared[::2, 1::3],
        "transposed": shared.T,
        "expanded": shared[4, 2:5].view(3, 1).expand(2, 3, 4),
        "element": shared[3, 3],
        "nothing": shared[6:, 2:],
        "channels_last": torch.randn(18, 5, 3, 3).half().to(memory_format=torch.channels_last),
        "parameter": torch.nn.Parameter(torch.randn(3).double()),
        "with_attribute": with_attribute,
        "naïve\\名前": torch.randn(1).bfloat16(),
    }


def lightning_checkpoint() -> dict[str, Any]:
    module = sys.modules["pytorch_lightning"] = types.ModuleType("pytorch_lightning")
    callback = type("ModelCheckpoint", (), {"__module__": module.__name__})
    vars(module)["ModelCheckpoint"] = callback
    weights = torch.nn.Linear(2, 2).state_dict()  # an OrderedDict with an attribute
    weights.update(views())
    loop: list[Any] = []
    loop.append((loop, {"self": loop}))
    return {
        "epoch": 6,
        "global_step": 875000,
        "rate": 0.25,
        "offset": -(2**40),
        "version": "1.4.2",
        "callbacks": {callback: {"best": torch.tensor(0.1), "hook": callback()}},
        "optimizer_states": [{"state": {0: {"exp_avg": torch.randn(2)}}}],
        "state_dict": weights,
        "rest": [np.float64(1), np.arange(2), {1}, frozenset([2]), b"\xff", bytearray(1), 2**70, None, True, loop],
        "arguments": argparse.Namespace(seed=1),
    }


def write_layouts() -> None:
    content = lightning_checkpoint()
    for protocol in range(6):
        for zipped, layout in (True, "zip"), (False, "older"):
            path = OUT / f"{layout}-{protocol}.ckpt"
            torch.save(content, path, pickle_protocol=protocol, _use_new_zipfile_serialization=zipped)
            # PyTorch writes protocol 0, but cannot read it.
            expect(path.name, (load(path) if protocol else content)["state_dict"])
    with zipfile.ZipFile(OUT / "zip-2.ckpt") as source, zipfile.ZipFile(OUT / "deflated.ckpt", "w") as again:
        for name in sorted(source.namelist(), reverse=True):
            entry = zipfile.ZipInfo(name.replace("zip-2", "my model (1)"))
            again.writestr(entry, source.read(name), zipfile.ZIP_DEFLATED)
    expect("deflated.ckpt", load(OUT / "deflated.ckpt")["state_dict"])


def write_number_types() -> None:
    tensors = number_types()
    safetensors.torch.save_file(tensors, OUT / "types.safetensors", {"modelspec.prediction_type": "v"})
    expect("types.safetensors", safetensors.torch.load_file(OUT / "types.safetensors"))
    tensors |= {"unused.sparse": torch.eye(2).to_sparse(), "unused.negated": torch.randn(2)._neg_view()}
    torch.save(tensors, OUT / "types.pt")
    expect("types.pt", load(OUT / "types.pt"))
    torch.save(tensors, OUT / "types-older.pt", _use_new_zipfile_serialization=False)
    expect("types-older.pt", tensors)  # nor can PyTorch read fp8 back from this layout


def write_wrappers() -> None:
    a, b = torch.randn(2, 2), torch.randn(3)
    network = torch.nn.Sequential(torch.nn.Linear(2, 1), torch.nn.BatchNorm1d(1))
    shared = {"w": b}
    cases: dict[str, tuple[Any, Tensors]] = {
        "merge.ckpt": ({"a": a, "state_dict": {}, "note": "merged", "list": [b]}, {"a": a}),
        "wrapped-twice.ckpt": ({"state_dict": {"state_dict": {"a": a}}}, {"a": a}),
        "stale-inside.ckpt": ({"state_dict": {"a": a, "state_dict": {"a": b, "b": b}, "none": None}}, {"a": a}),
        "embedding.pt": (
            {
                "string_to_token": {"*": torch.tensor(265)},
                "string_to_param": torch.nn.ParameterDict({"*": torch.nn.Parameter(a)}),
                768: collections.defaultdict(list, x=shared, y=shared),
            },
            {"string_to_token.*": torch.tensor(265), "string_to_param.*": a, "768.x.w": b, "768.y.w": b},
        ),
        "module.pt": (network, network.state_dict()),
    }
    for name, (content, tensors) in cases.items():
        torch.save(content, OUT / name)
        expect(name, tensors)


def write_refusals() -> None:
    with zipfile.ZipFile(OUT / "archive.zip", "w") as archive:
        archive.writestr(zipfile.ZipInfo("model.safetensors"), safetensors.torch.save({"a": torch.ones(1)}))
    (OUT / "plain.pkl").write_bytes(pickle.dumps({"a": 1}, 4))
    barren: dict[str, Any] = {}
    fertile: dict[str, Any] = {"w": torch.ones(1)}
    for _ in range(50):
        barren, fertile = {"a": barren, "b": barren}, {"a": fertile, "b": fertile}
    deep = {"w": torch.ones(1)}
    for _ in range(70):
        deep = {"a": deep}
    cycle: dict[str, Any] = {"w": torch.ones(1), "bomb": barren}
    cycle["self"] = cycle["state_dict"] = cycle
    for name, content in {"cycle": cycle, "bomb": fertile, "deep": deep, "no-tensors": barren}.items():
        torch.save(content, OUT / f"{name}.pt", _use_new_zipfile_serialization=False)
    expect("cycle.pt", {"w": cycle["w"]})


def finish_gguf(writer: Any) -> None:
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def expect_gguf(path: Path) -> None:
    reader = gguf.GGUFReader(path)
    expected[path.name] = {}
    for t in reader.tensors:
        if t.name.startswith("unused"):
            continue
        recorded = reader.get_field(f"comfy.gguf.orig_shape.{t.name}")
        values = t.data if t.tensor_type in (Q.I32, Q.F64) else gguf.dequantize(t.data, t.tensor_type)
        shape = recorded.contents() if recorded else t.shape[::-1]
        name = t.tensor_type.name.lower().replace("i32", "int32")
        expected[path.name][t.name] = describe(
            name.replace("f", "fp") if name[0] == "f" else name, values.reshape(shape)
        )


def write_gguf() -> None:
    random = np.random.default_rng(0)

    def blocks(kind: Any, rows: int) -> Any:
        """Random bits reach every field. The package cannot quantise to the K types."""
        length, size = gguf.GGML_QUANT_SIZES[kind]
        while True:
            data = random.integers(0, 256, (rows, 256 // length * size), np.uint8)
            with np.errstate(invalid="ignore"):
                if np.isfinite(gguf.dequantize(data, kind)).all():
                    return data

    writer = gguf.GGUFWriter(OUT / "blocks.gguf", "sd1")
    writer.add_custom_alignment(64)
    writer.add_float32("scale", 0.5)
    writer.add_int16("shift", -3)
    writer.add_array("words", ["a", "bc"])
    writer.add_array("nested", [[1, 2], [3]])
    for kind in [*BLOCK_TYPES, Q.BF16]:
        writer.add_tensor(kind.name, blocks(kind, 2 if kind != Q.BF16 else 1), raw_dtype=kind)
    for dtype in np.float32, np.float16, np.float64, np.int32:
        writer.add_tensor(dtype.__name__, (random.normal(size=(2, 1, 3)) * 9).astype(dtype))
    writer.add_tensor("unused.iq4_nl", blocks(Q.IQ4_NL, 1), raw_dtype=Q.IQ4_NL)
    long_name = "model.diffusion_model.output_blocks.11.1.transformer_blocks.0.attn2.to_out.0.weight"
    writer.add_array(f"comfy.gguf.orig_shape.{long_name}", [32, 24])
    writer.add_tensor(long_name, blocks(Q.Q4_K, 3), raw_dtype=Q.Q4_K)
    finish_gguf(writer)
    expect_gguf(OUT / "blocks.gguf")

    # Version 2, with no metadata at all. With 123 tensors, its ninth byte is that of a safetensors file.
    writer = gguf.GGUFWriter(OUT / "bare.gguf", "")
    writer.kv_data[0].clear()
    for i in range(123):
        writer.add_tensor(f"unused{i}" if i else "first", np.full(1, i + 1, np.float32))
    finish_gguf(writer)
    content = (OUT / "bare.gguf").read_bytes()
    (OUT / "bare.gguf").write_bytes(content[:4] + struct.pack("<I", 2) + content[8:])
    expect_gguf(OUT / "bare.gguf")


class SparseFile(io.RawIOBase):
    """Leaves a hole for each large write, and records the rest as offset, length and bytes."""

    def __init__(self, path: Path) -> None:
        self.path, self.pieces = path, [(0, b"")]
        self.at = 0

    def write(self, data: Any) -> int:
        size = memoryview(data).nbytes
        if size < 2**16:
            start, earlier = self.pieces[-1]
            joined = start + len(earlier) == self.at
            self.pieces[-1:] = (
                [(start, earlier + bytes(data))] if joined else [(start, earlier), (self.at, bytes(data))]
            )
        self.at += size
        return size

    def finish(self) -> Path:
        with self.path.open("wb") as whole, (OUT / f"{self.path.name}.pieces").open("wb") as record:
            for start, data in self.pieces:
                whole.seek(start)
                whole.write(data)
                record.write(struct.pack("<QQ", start, len(data)) + data)
            whole.truncate(self.at)
        return self.path


def write_large(folder: Path) -> None:
    tensors = {"unused": torch.from_numpy(np.zeros(BEYOND_32_BITS, np.float32)), "far": torch.randn(2, 3)}
    far = tensors["far"].numpy()
    file = SparseFile(folder / "large.ckpt")
    torch.save(tensors, file)
    expect("large.ckpt", load(file.finish(), mmap=True))

    size = 4 * BEYOND_32_BITS
    header = {
        "unused": {"dtype": "F32", "shape": [BEYOND_32_BITS], "data_offsets": [0, size]},
        "far": {"dtype": "F32", "shape": far.shape, "data_offsets": [size, size + far.nbytes]},
    }
    file = SparseFile(folder / "large.safetensors")
    file.write(struct.pack("<Q", 256) + json.dumps(header).encode().ljust(256))
    file.at += size
    file.write(far.tobytes())
    with safetensors.safe_open(file.finish(), "pt") as opened:
        expect("large.safetensors", {"far": opened.get_tensor("far")})

    writer = gguf.GGUFWriter(folder / "header", "sd1")
    for name, t in tensors.items():
        writer.add_tensor_info(name, t.shape, np.dtype(np.float32), t.nbytes)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_ti_data_to_file()
    writer.close()
    file = SparseFile(folder / "large.gguf")
    file.write((folder / "header").read_bytes())
    file.at += -file.at % writer.data_alignment + size
    file.write(far.tobytes())
    expect_gguf(file.finish())


def write_python_2() -> None:
    """What PyTorch 0.3 wrote, spelled out: byte strings, an OrderedDict of pairs, and a view of a storage."""
    storage = b"(U\x07storagectorch\nFloatStorage\nU\x017U\x03cpuK\x04U\x018K\x01K\x03\x87tQ"
    tensor = b"ctorch._utils\n_rebuild_tensor\n(" + storage + b"K\x01K\x02\x85K\x01\x85tR"
    program = b"\x80\x02ccollections\nOrderedDict\n]](S'w'\n" + tensor + b"ea\x85R."
    before = [pickle.dumps(x, 2) for x in (torch.serialization.MAGIC_NUMBER, 1001, {"little_endian": True})]
    after = pickle.dumps(["7"], 2) + struct.pack("<q4f", 4, 1, 2, 3, 4)
    (OUT / "python-2.pt").write_bytes(b"".join(before) + program + after)
    expect("python-2.pt", load(OUT / "python-2.pt"))


def main() -> None:
    torch.manual_seed(0)
    OUT.mkdir(exist_ok=True)
    write_layouts()
    write_number_types()
    write_wrappers()
    write_refusals()
    write_python_2()
    write_gguf()
    with tempfile.TemporaryDirectory() as folder:
        write_large(Path(folder))
    lines = [f"{json.dumps(file)}: {json.dumps(tensors)}" for file, tensors in expected.items()]
    (OUT / "expected.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main()
