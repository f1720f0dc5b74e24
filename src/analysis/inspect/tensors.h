/* Every tensor of a heap, each with the best path that leads to it. */
#pragma once

#include "analysis/report.h"

struct hs_heap;
struct hs_holders;

struct hs_tensor_row {
    hs_addr address; /* of its Python object, or of its TensorImpl if it has none */
    hs_addr storage; /* of its StorageImpl, which its views share; or 0 */
    const char *path, *holder, *dtype;
    const char *type, *device, *grad_fn; /* each may be NULL */
    HS_LIST(int64_t) shape;
    int64_t bytes, storage_bytes; /* what its own elements take, and its whole storage */
    bool requires_grad;
};

/* A zeroed one is empty. Its rows live in its arena, and borrow from the report. */
struct hs_tensor_list {
    struct hs_tensor_row *items;
    size_t count;
    struct hs_arena arena;
};

struct hs_error *hs_tensors_list(const struct hs_heap *heap, const struct hs_holders *holders,
                                 const struct hs_report *report, struct hs_tensor_list *list);
