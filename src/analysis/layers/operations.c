#include "analysis/layers/operations.h"

#include <ctype.h>
#include <string.h>

/* The first match counts. */
static const struct hs_operation operations[] = {
    {"AccumulateGrad", HS_OPERATION_ACCUMULATE, NULL, NULL},
    {"_NoopSaveInputs", HS_OPERATION_INPUT_SAVER, NULL, NULL},
    {"CompiledFunction", HS_OPERATION_COMPILED, "a compiled region", NULL},
    {"CheckpointFunction", HS_OPERATION_OTHER, "a checkpoint", NULL},
    {"Embedding*", HS_OPERATION_EMBEDDING, "embedding", NULL},

    {"T", HS_OPERATION_VIEW, NULL, NULL},
    {"Transpose", HS_OPERATION_VIEW, NULL, NULL},
    {"Permute", HS_OPERATION_VIEW, NULL, NULL},
    {"ToCopy", HS_OPERATION_VIEW, NULL, NULL},
    {"View", HS_OPERATION_VIEW, NULL, NULL},
    {"UnsafeView", HS_OPERATION_VIEW, NULL, NULL},
    {"ReshapeAlias", HS_OPERATION_VIEW, NULL, NULL},
    {"Alias", HS_OPERATION_VIEW, NULL, NULL},
    {"AsStrided", HS_OPERATION_VIEW, NULL, NULL},
    {"Expand", HS_OPERATION_VIEW, NULL, NULL},
    {"Squeeze", HS_OPERATION_VIEW, NULL, NULL},
    {"Unsqueeze", HS_OPERATION_VIEW, NULL, NULL},
    {"Slice", HS_OPERATION_VIEW, NULL, NULL},
    {"Select", HS_OPERATION_VIEW, NULL, NULL},
    {"Split*", HS_OPERATION_VIEW, NULL, NULL},
    {"Clone", HS_OPERATION_VIEW, NULL, NULL},
    {"WeightNormInterface", HS_OPERATION_VIEW, "weight norm", NULL},

    {"Pow", HS_OPERATION_STATISTIC, "a power", NULL},
    {"Mean", HS_OPERATION_STATISTIC, NULL, NULL},
    {"Var*", HS_OPERATION_STATISTIC, "variance", NULL},
    {"Std*", HS_OPERATION_STATISTIC, NULL, NULL},
    {"LinalgVectorNorm", HS_OPERATION_STATISTIC, "a norm", NULL},
    {"Add", HS_OPERATION_ADDITION, NULL, NULL},
    {"Sub", HS_OPERATION_ARITHMETIC, NULL, NULL},
    {"Mul", HS_OPERATION_ARITHMETIC, "a multiplication", NULL},
    {"Div", HS_OPERATION_ARITHMETIC, "a division", NULL},
    {"Sqrt", HS_OPERATION_ARITHMETIC, NULL, NULL},
    {"Rsqrt", HS_OPERATION_ARITHMETIC, NULL, NULL},

    {"Addmm", HS_OPERATION_OTHER, "linear", NULL},
    {"Mm", HS_OPERATION_OTHER, "matmul", NULL},
    {"Bmm", HS_OPERATION_OTHER, "matmul", NULL},
    {"Baddbmm", HS_OPERATION_OTHER, "matmul", NULL},
    {"ScaledDotProduct*", HS_OPERATION_OTHER, "attention", NULL},
    {"NativeLayerNorm", HS_OPERATION_OTHER, "layer norm", NULL},
    {"NativeGroupNorm", HS_OPERATION_OTHER, "group norm", NULL},
    {"NativeBatchNorm*", HS_OPERATION_OTHER, "batch norm", NULL},
    {"CudnnBatchNorm", HS_OPERATION_OTHER, "batch norm", NULL},
    {"MiopenBatchNorm", HS_OPERATION_OTHER, "batch norm", NULL},
    {"CudnnRnn", HS_OPERATION_OTHER, "a recurrent layer", NULL},
    {"MkldnnRnnLayer", HS_OPERATION_OTHER, "a recurrent layer", NULL},
    {"NllLoss*", HS_OPERATION_OTHER, "the loss", NULL},
    {"SafeSoftmax", HS_OPERATION_OTHER, "softmax", NULL},

    {"Relu", HS_OPERATION_POINTWISE, "ReLU", "ReLU"},
    {"LeakyRelu", HS_OPERATION_POINTWISE, "leaky ReLU", "LeakyReLU"},
    {"Hardtanh", HS_OPERATION_POINTWISE, NULL, "ReLU6"},
    {"Gelu", HS_OPERATION_POINTWISE, "GELU", "GELU"},
    {"Silu", HS_OPERATION_POINTWISE, "SiLU", "SiLU"},
    {"Mish", HS_OPERATION_POINTWISE, NULL, "Mish"},
    {"Hardswish", HS_OPERATION_POINTWISE, NULL, "Hardswish"},
    {"Tanh", HS_OPERATION_POINTWISE, NULL, "Tanh"},
    {"Sigmoid", HS_OPERATION_POINTWISE, NULL, "Sigmoid"},
    {"Softmax", HS_OPERATION_OTHER, NULL, "Softmax"},
    {"LogSoftmax", HS_OPERATION_OTHER, "log_softmax", "LogSoftmax"},
    {"NativeDropout", HS_OPERATION_POINTWISE, "dropout", "Dropout"},
    {"MaxPool*", HS_OPERATION_OTHER, "max pooling", "MaxPool"},
    {"AvgPool*", HS_OPERATION_OTHER, "average pooling", "AvgPool"},
    {"AdaptiveAvgPool*", HS_OPERATION_OTHER, "average pooling", "AvgPool"},
};

static size_t stem_length(const char *node_type)
{
    const char *suffix = strstr(node_type, "Backward");
    return suffix && suffix != node_type ? (size_t)(suffix - node_type) : strlen(node_type);
}

const struct hs_operation *hs_operation_of(const char *node_type)
{
    static const struct hs_operation unknown = {"", HS_OPERATION_OTHER, NULL, NULL};
    size_t stem = stem_length(node_type);
    for (size_t index = 0; index < HS_COUNT(operations); index++) {
        const char *known = operations[index].node;
        size_t length = strcspn(known, "*");
        if (strncmp(node_type, known, length) == 0 && (known[length] || length == stem))
            return &operations[index];
    }
    return &unknown;
}

/* "MaskedFillBackward0" becomes "masked_fill". */
static void append_function_name(const char *node_type, struct hs_text *out)
{
    size_t stem = stem_length(node_type);
    for (size_t index = 0; index < stem; index++) {
        unsigned char letter = (unsigned char)node_type[index];
        bool is_capital = isascii(letter) && isupper(letter);
        if (is_capital && index && islower((unsigned char)node_type[index - 1]))
            hs_text_append(out, "_");
        hs_text_printf(out, "%c", is_capital ? tolower(letter) : letter);
    }
}

static const char *relation_of(const char *field)
{
    static const char *const relations[][2] = {
        {"_saved_result", "output of"}, {"_saved_output", "output of"},   {"_saved_self", "input of"},
        {"_saved_other", "input of"},   {"_saved_input", "input of"},     {"_saved_mat1", "input of"},
        {"_saved_mat2", "input of"},    {"_saved_query", "input of"},     {"_saved_key", "input of"},
        {"_saved_value", "input of"},   {"_saved_indices", "indices of"},
    };
    for (size_t index = 0; field && index < HS_COUNT(relations); index++)
        if (strcmp(field, relations[index][0]) == 0)
            return relations[index][1];
    return "saved by";
}

void hs_describe_saved(const char *node_type, const char *field, struct hs_text *out)
{
    const char *words = hs_operation_of(node_type)->words;
    hs_text_printf(out, "%s ", relation_of(field));
    if (words)
        hs_text_append(out, words);
    else
        append_function_name(node_type, out);
}
