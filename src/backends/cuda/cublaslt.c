// Linear layers by cuBLASLt. It thinks in columns, so it is asked for y' = kernel x' + addend', plus the bias.
#include "backends/cuda/routines.h"

#include "base/half.h"

#include <stdlib.h>

enum { ASKED_FOR = 6 };

typedef struct {
    cublasLtMatmulDesc_t product;
    cublasLtMatrixLayout_t kernel, x, y;
    cublasLtMatmulAlgo_t algorithm;
} matmul_plan;

#define SET(function, descriptor, name, type, value)                                                                   \
    (c->api.function(descriptor, name, &(type){value}, sizeof(type)) == CUBLAS_STATUS_SUCCESS)

static bool point_at_bias(card *c, const matmul_plan *p, const op_call *call) {
    return !present(&call->in[DENSE_BIAS]) || SET(cublasLtMatmulDescSetAttribute, p->product,
                                                  CUBLASLT_MATMUL_DESC_BIAS_POINTER, void *, call->in[DENSE_BIAS].data);
}

static cudaDataType type_of(const tensor_view *v) {
    switch (v->type.dtype) {
    case DTYPE_F16: return CUDA_R_16F;
    case DTYPE_BF16: return CUDA_R_16BF;
    case DTYPE_I8: return CUDA_R_8I;
    case DTYPE_I32: return CUDA_R_32I;
    default: return CUDA_R_32F;
    }
}

static bool sums_integers(const op_call *call) {
    return call->out.type.dtype == DTYPE_I32;
}

static cublasComputeType_t compute_type(const card *c, const tender *t) {
    if (sums_integers(t->call)) return CUBLAS_COMPUTE_32I;
    const bool rounds = t->call->out.type.dtype == DTYPE_F32 && t->may_round && has_bf16(&c->base.target);
    return rounds ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F;
}

static bool describe(card *c, const tender *t, matmul_plan *p) {
    const op_call *call = t->call;
    const cudaDataType type = type_of(call->in), scale_type = sums_integers(call) ? CUDA_R_32I : CUDA_R_32F;
    const int64_t rows = row_count(&call->out), outputs = extent(&call->out, -1), inputs = extent(call->in, -1);
    const uint32_t epilogue = present(&call->in[DENSE_BIAS]) ? CUBLASLT_EPILOGUE_BIAS : CUBLASLT_EPILOGUE_DEFAULT;
    return !c->api.cublasLtMatmulDescCreate(&p->product, compute_type(c, t), scale_type) &&
           SET(cublasLtMatmulDescSetAttribute, p->product, CUBLASLT_MATMUL_DESC_TRANSA, int32_t, CUBLAS_OP_T) &&
           SET(cublasLtMatmulDescSetAttribute, p->product, CUBLASLT_MATMUL_DESC_EPILOGUE, uint32_t, epilogue) &&
           point_at_bias(c, p, call) && !c->api.cublasLtMatrixLayoutCreate(&p->kernel, type, inputs, outputs, inputs) &&
           !c->api.cublasLtMatrixLayoutCreate(&p->x, type, inputs, rows, inputs) &&
           !c->api.cublasLtMatrixLayoutCreate(&p->y, type_of(&call->out), outputs, rows, outputs);
}

static void forget(card *c, const matmul_plan *p) {
    if (p->product) c->api.cublasLtMatmulDescDestroy(p->product);
    if (p->kernel) c->api.cublasLtMatrixLayoutDestroy(p->kernel);
    if (p->x) c->api.cublasLtMatrixLayoutDestroy(p->x);
    if (p->y) c->api.cublasLtMatrixLayoutDestroy(p->y);
}

static void destroy(card *c, routine *r) {
    forget(c, r->plan);
    free(r->plan);
}

static void issue(card *c, const routine *r, const op_call *call, void *workspace) {
    const matmul_plan *p = r->plan;
    const void *addend = call->in[DENSE_ADDEND].data;
    // The bits of alpha and beta, in the type of the sums.
    const int32_t one = sums_integers(call) ? 1 : (int32_t)float_bits(1), beta = addend ? one : 0;
    cublasStatus_t status = CUBLAS_STATUS_INVALID_VALUE;
    if (point_at_bias(c, p, call))
        status = c->api.cublasLtMatmul(c->cublaslt, p->product, &one, call->in[DENSE_KERNEL].data, p->kernel,
                                       call->in->data, p->x, &beta, addend ? addend : call->out.data, p->y,
                                       call->out.data, p->y, &p->algorithm, workspace, LIBRARY_WORKSPACE, c->stream);
    if (status) error_set(&c->problem, GESSO_DEVICE_ERROR, "cuBLASLt could not run a linear layer (status %d)", status);
}

// Partial sums stay in fp32: the other schemes round them to the result's type.
static int suggest(card *c, const tender *t, cublasLtMatmulHeuristicResult_t *found) {
    matmul_plan p = {0};
    cublasLtMatmulPreference_t wishes = NULL;
    int count = 0;
    const bool ok = describe(c, t, &p) && !c->api.cublasLtMatmulPreferenceCreate(&wishes) &&
                    SET(cublasLtMatmulPreferenceSetAttribute, wishes, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES,
                        uint64_t, LIBRARY_WORKSPACE) &&
                    SET(cublasLtMatmulPreferenceSetAttribute, wishes, CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK,
                        uint32_t, CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE) &&
                    !c->api.cublasLtMatmulAlgoGetHeuristic(c->cublaslt, p.product, p.kernel, p.x, p.y, p.y, wishes,
                                                           ASKED_FOR, found, &count);
    if (wishes) c->api.cublasLtMatmulPreferenceDestroy(wishes);
    forget(c, &p);
    return ok ? count : 0;
}

void ask_cublaslt(card *c, tender *t) {
    cublasLtMatmulHeuristicResult_t found[ASKED_FOR];
    if (!c->api.cublaslt_version || (!c->cublaslt && c->api.cublasLtCreate(&c->cublaslt))) return;
    for (int i = 0, count = suggest(c, t, found); i < count; i++) {
        if (found[i].state || (t->wanted != EVERY_OFFER && t->wanted != 1 + i)) continue;
        matmul_plan *p = allocate(1, sizeof *p, &c->problem);
        if (!p) return;
        p->algorithm = found[i].algo;
        routine offer = {1 + i, "cublaslt", issue, destroy, .leaves_addend = rows_per_addend(t->call) > 1, .plan = p};
        if (describe(c, t, p))
            t->offers[t->count++] = offer;
        else
            destroy(c, &offer);
    }
}
