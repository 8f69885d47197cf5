// The text form of a graph, one node to a line:
//
//     %1 = input "x" fp32 1x8x8x16
//     %2 = weight "proj.weight" fp16 panels 32x16
//     %3 = linear "proj" x=%1 kernel=%2 act=silu fp32 1x8x8x32
//     output "y" %3
//
// A constant's values follow its type, in brackets. The parser needs types only on leaves and views.
#pragma once

#include "base/text.h"
#include "ir/graph.h"

void graph_print(const graph *g, text *out);
bool graph_parse(const char *listing, graph *g, gesso_error *err);
