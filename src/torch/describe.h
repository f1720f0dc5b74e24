/* The facts that the walk notes on its way, while each object is in the processor's cache. */
#pragma once

#include "torch/cursor.h"
#include "torch/facts.h"

struct hs_torch_memo {
    HS_VEC(struct hs_autograd_facts) autograd;
    HS_VEC(uint32_t) positions; /* for each node: in `autograd`, plus one */
};

void hs_torch_note_autograd_facts(struct hs_torch *torch, hs_node node);

/* The walker's `take_note` for those. */
void hs_torch_keep_autograd_facts(void *context, hs_node node, const void *facts);
