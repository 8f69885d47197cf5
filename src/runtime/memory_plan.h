// Places a graph's tensors in one buffer, so that those which are alive together never overlap.
#pragma once

#include "ir/graph.h"

// `schedule` lists the nodes that compute, hoisted ones first. Fills in an offset for every node but weights and
// constants, and gives the buffer's size.
bool plan_memory(const graph *g, const node_id *schedule, int count, size_t *offsets, size_t *size, gesso_error *err);
