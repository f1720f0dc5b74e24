/* What heapscope knows of the operations that autograd nodes stand for. */
#pragma once

#include "base/text.h"

enum hs_operation_kind {
    HS_OPERATION_OTHER,
    HS_OPERATION_ACCUMULATE, /* AccumulateGrad: the leaf that stands for a parameter */
    HS_OPERATION_VIEW,       /* a view or a cast: applied to a weight, it gives that weight in another form */
    HS_OPERATION_EMBEDDING,
    HS_OPERATION_STATISTIC,  /* how a norm that is written in Python starts */
    HS_OPERATION_ARITHMETIC, /* how it goes on */
    HS_OPERATION_ADDITION,
    HS_OPERATION_POINTWISE, /* an activation function, or dropout */
    HS_OPERATION_COMPILED,
    HS_OPERATION_INPUT_SAVER, /* it keeps a checkpoint's inputs, and is reached through that checkpoint */
};

struct hs_operation {
    const char *node; /* the class's name up to "Backward"; a trailing * stands for any rest */
    enum hs_operation_kind kind;
    const char *words;  /* as a user would call it, or NULL for the class's own name */
    const char *module; /* part of the name of the weightless torch.nn class that runs it, or NULL */
};

/* Never NULL. `node_type` reads like "SoftmaxBackward0". */
const struct hs_operation *hs_operation_of(const char *node_type);
/* Appends "output of softmax" for a node's type and the name of the field, such as "_saved_result". */
void hs_describe_saved(const char *node_type, const char *field, struct hs_text *out);
