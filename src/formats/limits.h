// How much any file may ask of a reader. docs/limits.md lists these for users.
#pragma once

enum {
    MAX_DOCUMENT_BYTES = 100000000, // of a header, a JSON or YAML file, or a pickle
    MAX_TENSORS = 1000000,          // also of nodes, and of the entries in one list
    MAX_NESTING = 64,
};
