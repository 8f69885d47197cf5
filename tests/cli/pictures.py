"""Pictures and ControlNets for the pipelines' tests."""

import json
import lzma
import struct
import subprocess
import zlib
from pathlib import Path

import numpy as np
from PIL import Image

from tests.cli.support import REFERENCE
from tools.program import BUILD, gesso

CONTROL_RECIPES = json.loads(lzma.decompress((REFERENCE / "control-nets.json.xz").read_bytes()))
EXPECTED = np.load(REFERENCE / "pipelines.npz")
BRIEF = ("-p", "a house", "-s", 1, "--steps", 2)
ADAM7 = ((0, 0, 8, 8), (0, 4, 8, 8), (4, 0, 8, 4), (0, 2, 4, 4), (2, 0, 4, 2), (0, 1, 2, 2), (1, 0, 2, 1))


def saved(name, pixels, **options):
    Image.fromarray(pixels).save(name, **options)
    return name


def pixels_of(path):
    return np.asarray(Image.open(path))


def painted(model, *flags, command="generate"):
    gesso(command, "-m", model, *BRIEF, *flags, "-o", "painted.png")
    return pixels_of("painted.png")


def difference(a, b):
    """The mean, in levels."""
    assert a.shape == b.shape
    return np.abs(a.astype(float) - b).mean()


def box_mask(width, height, left, top, right, bottom):
    mask = np.zeros((height, width), np.uint8)
    mask[top:bottom, left:right] = 255
    return mask


def png_chunk(name, content):
    return struct.pack(">I", len(content)) + name + content + struct.pack(">I", zlib.crc32(name + content))


def write_png(path, samples, colour_type, depth, interlaced=False, **chunks):
    """Pillow writes only some of PNG's forms. `samples` is [height, width, channels]."""

    def row(values):
        bits = values.reshape(-1, 1) >> np.arange(depth - 1, -1, -1) & 1
        return b"\0" + np.packbits(bits.astype(np.uint8)).tobytes()

    passes = [samples[y::down, x::across] for y, x, down, across in ADAM7] if interlaced else [samples]
    rows = b"".join(row(values) for part in passes for values in part if values.size)
    header = struct.pack(">IIBBBBB", *samples.shape[1::-1], depth, colour_type, 0, 0, interlaced)
    parts = {"IHDR": header, **chunks, "IDAT": zlib.compress(rows), "IEND": b""}
    body = b"".join(png_chunk(name.encode(), part) for name, part in parts.items())
    Path(path).write_bytes(b"\x89PNG\r\n\x1a\n" + body)
    return path


def loaded(path):
    """What gesso_image_load sees, as [height, width, channels]."""
    done = subprocess.run([BUILD / "tests/print_pixels", path], capture_output=True)
    assert done.returncode == 0, done.stderr
    shape, pixels = done.stdout.split(b"\n", 1)
    return np.frombuffer(pixels, np.uint8).reshape(*map(int, shape.split()))
