/*
 * Where a path stops. A namespace is split into its named parts; a collection of like things is the holder,
 * because that is what its user would edit.
 */
#pragma once

#include "analysis/holders/marks.h"
#include "analysis/holders/steps.h"

struct hs_splitter {
    const struct hs_heap *heap;
    const uint8_t *marks;
    struct hs_type_total {
        uint64_t count, retained; /* of its significant instances */
    } * types;
};

struct hs_error *hs_splitter_init(struct hs_splitter *splitter, const struct hs_heap *heap,
                                  const uint8_t *marks);
void hs_splitter_deinit(struct hs_splitter *splitter);
bool hs_should_split(const struct hs_splitter *splitter, struct hs_position position);
/* Whether a model is one of several in another model, and so is best named as part of that one. */
bool hs_is_submodule(const struct hs_heap *heap, hs_node model);
