#include "analysis/inspect/saved.h"

#include <ctype.h>
#include <string.h>

/* The operators that users know by another name. */
static const char *const operators[][2] = {
    {"addmm", "linear"}, {"mm", "matmul"}, {"bmm", "matmul"}, {"convolution", "conv"}};

/* torch names a saved tensor after the operator's parameter. Those not listed are clear as they are. */
static const char *const fields[][2] = {
    {"result", "output"},  {"result0", "output"},   {"result1", "second output"}, {"result2", "third output"},
    {"self", "input"},     {"mat1", "input"},       {"other", "second input"},    {"mat2", "second input"},
    {"tensors", "inputs"}, {"variables", "tensors"}};

static const char *translate(const char *const table[][2], size_t count, const char *word)
{
    for (size_t index = 0; index < count; index++)
        if (strcmp(table[index][0], word) == 0)
            return table[index][1];
    return word;
}

/* Appends layer_norm for NativeLayerNormBackward0. A custom Function's node has no number, and keeps its
 * name. */
static void append_operator(const char *node, struct hs_text *text)
{
    const char *end = strstr(node, "Backward");
    if (!end || !isdigit((unsigned char)end[strlen("Backward")])) {
        hs_text_append_bytes(text, node, end && end != node ? (size_t)(end - node) : strlen(node));
        return;
    }
    HS_AUTO_TEXT struct hs_text name = {0};
    for (node += hs_starts_with(node, "Native") ? strlen("Native") : 0; node < end; node++)
        hs_text_printf(&name, "%s%c", name.count && isupper((unsigned char)*node) ? "_" : "",
                       tolower((unsigned char)*node));
    hs_text_append(text, translate(operators, HS_COUNT(operators), hs_text_string(&name)));
}

void hs_saved_tensor_describe(const char *node, const char *field, struct hs_text *text)
{
    hs_text_printf(text, "%s of ", translate(fields, HS_COUNT(fields), field));
    append_operator(node, text);
}
