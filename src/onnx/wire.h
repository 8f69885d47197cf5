// Between a file's bytes and the messages of onnx.proto.
#pragma once

#include "base/arena.h"
#include "base/text.h"
#include "onnx.pb-c.h"

// The format's own numbers.
enum {
    ONNX_FLOAT = 1,
    ONNX_UINT8,
    ONNX_INT8,
    ONNX_UINT16,
    ONNX_INT16,
    ONNX_INT32,
    ONNX_INT64,
    ONNX_BOOL = 9,
    ONNX_FLOAT16,
    ONNX_DOUBLE,
    ONNX_BFLOAT16 = 16
};
enum { FIELD_INITIALIZER = 5, FIELD_GRAPH = 7, FIELD_RAW_DATA = 9 };
enum { DATA_IS_EXTERNAL = 1 };

// The messages live in the arena. Tensors' bytes stay in the file: see raw_offset. Strings are printable UTF-8.
Pb__Model *wire_read_model(bytes file, arena *a, gesso_error *err);

void wire_append(text *out, const ProtobufCMessage *message);
// What stands before a field of `size` bytes.
void wire_append_head(text *out, int number, uint64_t size);
