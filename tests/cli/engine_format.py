"""Reads and rewrites engines, from docs/engine-format.md alone."""

import ctypes
import json
import struct

HEADER = struct.Struct("<8s7Q")
XXH3 = ctypes.CDLL("libxxhash.so.0").XXH3_64bits
XXH3.restype, XXH3.argtypes = ctypes.c_uint64, (ctypes.c_char_p, ctypes.c_size_t)


def checksum(data):
    return XXH3(data, len(data))


def manifest(engine):
    return json.loads(engine[HEADER.unpack_from(engine)[3] :])


def blob(engine, entry):
    return engine[entry["offset"] :][: entry["size"]]


def rewritten(engine, new_manifest, version=1):
    """The engine with another manifest or version, and checksums that are right for those."""
    magic, _, _, offset, *_ = HEADER.unpack_from(engine)
    text = json.dumps(new_manifest).encode()
    fields = HEADER.pack(magic, version, offset + len(text), offset, checksum(text), 0, 0, 0)[:-8]
    return fields + struct.pack("<Q", checksum(fields)) + engine[HEADER.size : offset] + text
