// A node's attributes. Inside a function, one may refer to an attribute of the call.
#include "onnx/model.h"

static const Pb__Attribute *among(Pb__Attribute *const *attributes, size_t count, const char *name) {
    for (size_t i = 0; i < count; i++)
        if (same_string(attributes[i]->name, name)) return attributes[i];
    return NULL;
}

const Pb__Attribute *find_attribute(const onnx_node *n, const char *name) {
    const Pb__Attribute *found = among(n->proto->attribute, n->proto->n_attribute, name);
    for (const call_site *site = n->site; found && found->ref_attr_name && site; site = site->outer) {
        name = found->ref_attr_name;
        found = among(site->node->attribute, site->node->n_attribute, name);
        if (!found) found = among(site->function->attribute_proto, site->function->n_attribute_proto, name);
    }
    return found;
}

int int_attribute(const onnx_node *n, const char *name, int fallback) {
    const Pb__Attribute *a = find_attribute(n, name);
    return a ? (int)clamp64(a->i, -INT32_MAX, INT32_MAX) : fallback;
}

float float_attribute(const onnx_node *n, const char *name, float fallback) {
    const Pb__Attribute *a = find_attribute(n, name);
    return a ? a->f : fallback;
}

const char *string_attribute(const onnx_node *n, const char *name, const char *fallback) {
    const Pb__Attribute *a = find_attribute(n, name);
    return a && a->s ? a->s : fallback;
}
