"""An input just past each limit, and inputs of any size below them. Each is made in the current folder."""

import struct
import zipfile
import zlib
from collections.abc import Callable
from pathlib import Path

from tools.seeded import ROOT

Command = list[object]
TINY = ROOT / "tests/reference/engine-v1.gesso"
PAINT = ["generate", "-m", TINY, "-p", "a", "--steps", 1, "-W", 8, "-H", 8, "-q"]
PAST_100_MB, PAST_A_MILLION, PAST_64 = 100_000_008, 1_000_001, 65


def write(name: str, content: bytes, size: int = 0) -> str:
    """Zeros fill it up to `size`."""
    Path(name).parent.mkdir(exist_ok=True)
    with open(name, "wb") as file:
        file.write(content)
        file.truncate(max(size, len(content)))
    return name


def safetensors(count: int, shape: bytes = b"0") -> Command:
    entry = b'"%x":{"dtype":"U8","shape":[' + shape + b'],"data_offsets":[0,0]}'
    header = b"{" + b",".join(entry % i for i in range(count)) + b"}"
    return ["inspect", write("a.safetensors", struct.pack("<Q", len(header)) + header)]


def gguf(count: int) -> Command:
    return ["inspect", write("a.gguf", b"GGUF" + struct.pack("<IQQ", 3, count, 0), 40 * count)]


def pickle(program: bytes, size: int = 0) -> Command:
    return ["inspect", write("a.ckpt", b"\x80\x02" + program, size)]


def torch_file(program: bytes) -> Command:
    with zipfile.ZipFile("a.ckpt", "w") as archive:
        archive.writestr("archive/data.pkl", b"\x80\x02" + program + b".")
    return ["inspect", "a.ckpt"]


def config(text: bytes) -> Command:
    return ["inspect", Path(write("model/config.json", text)).parent]


def yaml(text: bytes) -> Command:
    return ["inspect", TINY, "--config", write("a.yaml", text)]


def png(width: int, height: int) -> Command:
    chunks = [b"IHDR" + struct.pack(">II5B", width, height, 8, 2, 0, 0, 0), b"IDAT" + zlib.compress(bytes(99)), b"IEND"]
    body = b"".join(struct.pack(">I", len(c) - 4) + c + struct.pack(">I", zlib.crc32(c)) for c in chunks)
    return [*PAINT, "-i", write("a.png", b"\x89PNG\r\n\x1a\n" + body)]


def jpeg(comments: int) -> Command:
    return [*PAINT, "-i", write("a.jpg", b"\xff\xd8" + b"\xff\xfe\0\3a" * comments)]


def npy(rank: int) -> Command:
    header = b"{'descr': '<f4', 'fortran_order': False, 'shape': (" + b"1, " * rank + b")}\n"
    return ["inspect", write("a.npy", b"\x93NUMPY\1\0" + struct.pack("<H", len(header)) + header + bytes(4))]


def field(number: int, payload: bytes) -> bytes:
    """Of a protocol buffer."""
    size, length = len(payload), b""
    while size >= 128:
        length, size = length + bytes([size & 127 | 128]), size >> 7
    return bytes([number << 3 | 2]) + length + bytes([size]) + payload


def onnx_node(kind: bytes, x: bytes, y: bytes, rest: bytes = b"") -> bytes:
    return field(1, field(1, x) + field(2, y) + field(4, kind) + rest)


def onnx(nodes: bytes, output: bytes = b"y", rank: int = 1) -> Command:
    tensor = field(2, field(1, b"\x08\x01" + field(2, field(1, b"\x08\x02") * rank)))
    graph = nodes + field(11, field(1, b"0") + tensor) + field(12, field(1, output))
    return ["inspect", "--layers", write("a.onnx", b"\x08\x08" + field(7, graph) + field(8, b"\x10\x11"))]


def chain(count: int, kind: bytes) -> bytes:
    return b"".join(onnx_node(kind, b"%x" % i, b"%x" % (i + 1)) for i in range(count))


def onnx_chain(count: int) -> Command:
    return onnx(chain(count, b"Softmax"), b"%x" % count)


def onnx_fan(count: int) -> Command:
    """Every result of a chain is needed at its end."""
    terms = b"".join(field(1, b"%x" % (count - i)) for i in range(count))
    return onnx(chain(count, b"Softmax") + onnx_node(b"Sum", b"0", b"y", terms))


def onnx_weights(count: int) -> Command:
    stored = b"".join(
        field(5, b"\x08\x02\x10\x01" + field(8, b"w%x" % i) + field(9, struct.pack("<2f", i, 1))) for i in range(count)
    )
    sums = b"".join(onnx_node(b"Add", b"%x" % i, b"%x" % (i + 1), field(1, b"w%x" % i)) for i in range(count))
    return onnx(sums + stored, b"%x" % count)


def onnx_list(count: int) -> Command:
    """One node joins them all."""
    stored = b"".join(
        field(5, b"\x08\x01\x10\x07" + field(8, b"c%x" % i) + field(9, struct.pack("<q", i % 2))) for i in range(count)
    )
    rest = b"".join(field(1, b"c%x" % i) for i in range(1, count)) + field(
        5, field(1, b"axis") + b"\x18\x00\xa0\x01\x02"
    )
    return onnx(
        onnx_node(b"Concat", b"c0", b"list", rest) + onnx_node(b"Gather", b"0", b"y", field(1, b"list")) + stored
    )


def onnx_branches(depth: int) -> Command:
    nodes = b""
    for _ in range(depth):
        nodes = onnx_node(b"If", b"0", b"y", field(5, field(1, b"then_branch") + field(6, nodes)))
    return onnx(nodes)


# The command, and the words that its refusal must have.
PAST_THE_LIMITS: dict[str, tuple[Callable[[], Command], str]] = {
    "a picture's side": (lambda: [*PAINT, "-W", 8200], "8192"),
    "pixels that go in": (lambda: png(16_001, 8_000), "128 million"),
    "metadata in a JPEG": (lambda: jpeg(10_001), "10000 segments"),
    "a prompt": (lambda: [*PAINT, "-p", "x" * 65_537], "64 KiB"),
    "steps": (lambda: [*PAINT, "--steps", 1001], "1000"),
    "pictures in a run": (lambda: [*PAINT, "-b", 10_001], "10000"),
    "a safetensors header": (
        lambda: ["inspect", write("a.safetensors", struct.pack("<Q", PAST_100_MB) + b'{"a"', 8 + PAST_100_MB)],
        "100 MB",
    ),
    "a JSON file": (lambda: config(b"{}".ljust(PAST_100_MB)), "100 MB"),
    "a YAML file": (lambda: yaml(b"a: 1".ljust(PAST_100_MB)), "100 MB"),
    "a pickle": (lambda: pickle(b"B" + struct.pack("<I", PAST_100_MB), 2 * PAST_100_MB), "100 MB"),
    "values in a JSON file": (lambda: config(b'{"a":[' + b"[{},{},{},{}]," * 900_000 * 7 + b"0]}"), "million"),
    "values in a YAML file": (lambda: yaml(b"a: [" + b"1," * 40_000_000 + b"]"), "million"),
    "values in a pickle": (lambda: pickle(b"]" * 90_000_000), "million"),
    "tensors in a safetensors file": (lambda: safetensors(PAST_A_MILLION + 1), "million"),
    "tensors in a GGUF file": (lambda: gguf(PAST_A_MILLION), "million"),
    "nodes": (lambda: onnx(onnx_node(b"Sin", b"0", b"y") * PAST_A_MILLION), "million"),
    "the rank of a weight": (lambda: safetensors(1, b"0," * 8 + b"0"), "8 axes"),
    "the rank of an array": (lambda: npy(9), "8 axes"),
    "the rank of a graph's input": (lambda: onnx(onnx_node(b"Sin", b"0", b"y"), rank=9), "8 axes"),
    "nesting in JSON": (lambda: config(b'{"a":' * PAST_64 + b"1" + b"}" * PAST_64), "deep"),
    "nesting in YAML": (lambda: yaml(b"a: " + b"[" * PAST_64 + b"]" * PAST_64), "deep"),
    "nesting in a pickle": (lambda: torch_file(b"}U\1a" * PAST_64 + b"}" + b"s" * PAST_64), "deep"),
    "nesting in a graph": (lambda: onnx_branches(PAST_64), "deep"),
}

# The command for a size, and a usual size.
GROWING: dict[str, tuple[Callable[[int], Command], int]] = {
    "tensors": (safetensors, 10_000),
    "nodes": (onnx_chain, 10_000),
    "results that are alive together": (onnx_fan, 10_000),
    "weights in a graph": (onnx_weights, 10_000),
    "constants in one list": (onnx_list, 10_000),
    "letters in one word": (lambda n: [*PAINT, "-m", "demo", "-p", "house" * (n // 5)], 6_000),
    "words in a prompt": (lambda n: [*PAINT, "-m", "demo", "-p", "(red), " * n], 900),
    "pictures in a run": (lambda n: [*PAINT, "-b", n, "-o", f"{n}/"], 300),
}
