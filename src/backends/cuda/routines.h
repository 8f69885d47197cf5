// The ways in which a convolution, a linear layer or attention can run: by a library's plan, or by gesso's own kernel.
#pragma once

#include "backends/cuda/card.h"

enum { LIBRARY_WORKSPACE = 32 << 20, MAX_OFFERS = 8, OWN_KERNEL = 0, EVERY_OFFER = -1 };

// Zeroed, it is gesso's own kernel.
struct routine {
    int id; // the same in every process with this card and these libraries
    const char *name;
    void (*issue)(card *c, const routine *r, const op_call *call, void *workspace);
    void (*destroy)(card *c, routine *r);
    bool leaves_bias, leaves_addend; // for a second kernel to add
    void *plan;
};

// What a library is asked. The call has no gate.
typedef struct {
    const op_call *call;
    bool may_round;
    int wanted; // an id, or EVERY_OFFER
    routine offers[MAX_OFFERS];
    int count;
} tender;

// Whatever goes wrong only leaves fewer offers.
void ask_cublaslt(card *c, tender *t);
void ask_cudnn(card *c, tender *t);
void close_cudnn(card *c);

void issue_product(card *c, const routine *r, const step *s, void *workspace);
// What a library is asked to compute of a step: no gate, and in int8 only the product of the levels.
op_call tendered_of(const step *s, void *workspace);

static inline bool is_in_int8(const op_call *call) {
    return call->op == OP_LINEAR && call->in[DENSE_KERNEL].type.dtype == DTYPE_I8;
}

// An int8 layer's scratch lies between the gate's and the libraries'.
size_t integer_scratch(const op_call *call);
op_call product_of_levels(const op_call *call, void *scratch);
void issue_in_int8(card *c, const routine *r, const op_call *call, char *scratch);

// Times the offers, unless the choice is remembered. The routine is the card's.
routine choose_routine(card *c, const step *s, void *workspace);
void free_routines(card *c);
