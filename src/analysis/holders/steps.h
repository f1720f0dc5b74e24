/*
 * One step along an edge, as Python would spell it.
 *
 * The spelling depends on the way taken: a dict's key is ['x'] in general, but .x in an object's __dict__,
 * and nothing at all for a model's _modules, whose own keys are then .layer1 or [0].
 */
#pragma once

#include "analysis/heap.h"

/* The part that a node plays in the object that it was reached from. */
enum hs_slot {
    HS_SLOT_VALUE,
    HS_SLOT_ATTRIBUTES,    /* its __dict__ */
    HS_SLOT_SUBMODULES,    /* a model's _modules */
    HS_SLOT_MODEL_TENSORS, /* a model's _parameters or _buffers */
    HS_SLOT_GLOBALS,       /* a frame's globals that are no module's, as under runpy or exec */
};

struct hs_position {
    hs_node node;
    hs_node owner; /* the object whose part `node` is; `node` itself for a plain value */
    enum hs_slot slot;
};

static inline struct hs_position hs_position_at(hs_node node)
{
    return (struct hs_position){.node = node, .owner = node};
}

/* Whether `node` is one of the inner tables of a contextvars.Context, which no path mentions. */
bool hs_is_context_table(const struct hs_heap *heap, hs_node node);
/* Whether it is a function's __defaults__ or a partial's args, whose items are spelled ['parameter']. */
bool hs_position_is_arguments(const struct hs_heap *heap, struct hs_position position);
struct hs_position hs_step_take(const struct hs_heap *heap, struct hs_position from, uint32_t edge);
/* The kind of the step, whose name is appended to `name`. */
enum hs_path_kind hs_step_read(const struct hs_heap *heap, struct hs_position from, uint32_t edge,
                               struct hs_text *name);
struct hs_path_step hs_step_make(const struct hs_heap *heap, struct hs_position from, uint32_t edge,
                                 struct hs_arena *arena);
/* Appends ".name", "['key']", "[3]", ".<list_iterator>", or nothing. */
void hs_step_spell(const struct hs_heap *heap, struct hs_position from, uint32_t edge, struct hs_text *path);
/* Appends the bare name of an attribute, a variable or a string key. False if the edge has none. */
bool hs_step_name(const struct hs_heap *heap, uint32_t edge, struct hs_text *name);
bool hs_step_is_named(const struct hs_heap *heap, uint32_t edge, const char *name);
