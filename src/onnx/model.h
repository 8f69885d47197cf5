// An ONNX file, checked and indexed: a description from which a graph is built for any shapes, and a list of weights.
//
// Branches and functions are laid out flat among the other nodes, and names have become indices.
#pragma once

#include "formats/checkpoint.h"
#include "ir/builder.h"
#include "onnx/wire.h"

enum { LEAST_OPSET = 11 };

typedef struct onnx_node onnx_node;

// How a stored kernel's values become weights. Zeroed, they are the weights.
typedef struct {
    const onnx_node *by;         // a DequantizeLinear, or a product of integers with its zero point
    const onnx_node *rounded_by; // before that, if they are stored as floats
} quantisation;

// A stored tensor in the form in which a layer takes it. One tensor may have several.
typedef struct onnx_weight {
    const char *name;
    weight_role role;
    shape shape;
    const struct onnx_value *source;
    axis_order order; // of the source's axes
    quantisation quantised;
    struct onnx_weight *next, *next_form;
} onnx_weight;

typedef struct onnx_value {
    const char *name;
    onnx_node *producer;
    Pb__Tensor *stored;
    int index;
    int data_type; // of its elements, by ONNX's numbers

    bool is_constant_node; // stored there, and not among the initializers
    bool needed;
    int uses, uses_as_levels; // by the nodes that are needed and as an output; of those, by products of integers
    const onnx_node *decides; // a node that needs its contents when the graph is built; an If, if there is one
    tensor_view literal;      // a stored tensor that belongs to the description: fp32 or int32
    onnx_weight *plain;       // one that is a weight, as it is
    onnx_weight *forms;
} onnx_value;

// The node whose function a node stands in.
typedef struct call_site {
    const Pb__Node *node;
    const Pb__Function *function;
    const struct call_site *outer;
} call_site;

struct onnx_node {
    const Pb__Node *proto;
    const call_site *site;
    const struct onnx_operator *op;
    const char *layer; // the PyTorch module that it came from, or NULL
    // An absent one is NULL. An If has its condition, one branch's results, and then the other's.
    onnx_value **in, **out;
    int in_count, out_count;
    const onnx_weight *kernel; // stands for the input that its operator can take as one
    bool is_needed;
    int cursor; // while the nodes are sorted
};

typedef struct {
    onnx_value *value;
    dtype dtype;
    shape shape; // -1 where it is free
    Pb__Dimension **dims;
} onnx_port;

// Maps a file of external data, given its place in the model's folder.
typedef struct {
    bool (*read)(void *folder, const char *location, bytes *content, gesso_error *err);
    void *folder;
} data_files;

typedef struct {
    bytes file;
    Pb__Model *proto;
    int opset;
    onnx_port *inputs, *outputs;
    int input_count, output_count;
    onnx_node **nodes; // those that the outputs need, each after its inputs
    onnx_value **values;
    int node_count, value_count;
    onnx_weight *weights;
    bool is_quantised; // any kernel is
    arena memory;
} onnx_model;

// The file must outlive the model. Lists all the operators that gesso lacks in one error.
onnx_model *onnx_open(bytes file, data_files files, gesso_error *err);
void onnx_close(onnx_model *m);

// Adds a view of each weight, in its form and under its name. Reads none of them.
bool onnx_list_weights(const onnx_model *m, data_files files, checkpoint *to, gesso_error *err);
// The model as a file without its weights, which opens to the same description.
bool onnx_describe(onnx_model *m, text *out, gesso_error *err);

// Fixes every free axis of the inputs that has this name, and says whether there was one.
bool onnx_fix_axis(onnx_model *m, const char *name, int64_t size);
// The first node after an input that has a kernel or a table for it, which tells its width. NULL if there is none.
const onnx_node *onnx_first_layer(const onnx_model *m, const onnx_value *input);
// Whether `v` is the integers of `source`, at most rearranged.
bool onnx_holds_integers_of(const onnx_value *v, const onnx_value *source);
// In any domain.
int onnx_count_nodes(const onnx_model *m, const char *op_type);

// NULL if the node has none of that name.
const Pb__Attribute *find_attribute(const onnx_node *n, const char *name);
// Within the range of int32.
int int_attribute(const onnx_node *n, const char *name, int fallback);
float float_attribute(const onnx_node *n, const char *name, float fallback);
const char *string_attribute(const onnx_node *n, const char *name, const char *fallback);
// For messages.
const char *node_name(const onnx_node *n);
// Of the elements of one output, once those of the inputs are known.
int result_type(const onnx_node *n, int index);

// The steps of onnx_open.
bool index_graph(onnx_model *m, gesso_error *err);
bool sort_and_check_nodes(onnx_model *m, gesso_error *err);
void find_element_types(onnx_model *m);
bool catalogue_weights(onnx_model *m, data_files files, gesso_error *err);
