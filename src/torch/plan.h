/*
 * A plan is a class's layout, flattened into the few steps that can lead to owned memory. It is compiled once
 * for each shape, from the kinds that the distiller gave to fields, so a new torch needs no new code.
 */
#pragma once

#include "base/arena.h"
#include "base/map.h"
#include "graph/graph.h"
#include "layout/layout.h"

enum {
    HS_LARGEST_PLANNED = 4096
};

enum hs_step_kind {
    HS_STEP_IF_SET,      /* unless the byte at `state` is set, skip the next `extent` steps */
    HS_STEP_INTRUSIVE,   /* a counted pointer at `data` */
    HS_STEP_MAYBE_OWNED, /* the same, but borrowed if the byte at `state` is set */
    HS_STEP_SHARED,      /* a pointer at `data`, and its control block's at `state` */
    HS_STEP_UNIQUE,
    HS_STEP_VECTOR,       /* pointers to its start, end and limit at `data`, `state` and `capacity` */
    HS_STEP_SMALL_VECTOR, /* a pointer at `data`, and counts of `extent` bytes at the other two */
    HS_STEP_NODE_LIST,    /* first node at `data`, count at `state`; a node's element is at `capacity` */
    HS_STEP_PYTHON,       /* a reference to a Python object */
    HS_STEP_WRAPPER,      /* the object's own Python object, which it owns only at times */
    HS_STEP_FUNCTION,     /* a std::function: storage of `extent` bytes at `data`, manager at `state` */
    HS_STEP_VALUE,        /* an IValue at `data` */
    HS_STEP_SAVED,        /* only marks a SavedVariable at `data`; its own steps follow */
};

struct hs_step {
    enum hs_step_kind kind;
    uint32_t data, state, capacity, extent;
    const struct hs_shape *element; /* or NULL */
    struct hs_plan *element_plan;   /* found on first use */
    hs_edge_label label;
    bool is_named; /* the label stands for all that the step leads to */
};

struct hs_plan {
    const struct hs_shape *shape;
    enum hs_kind kind; /* HS_KIND_NATIVE unless it is a tensor, a storage or an autograd node */
    struct hs_step *steps;
    uint32_t step_count;
};

/* A zeroed one is empty. It borrows from one layout. */
struct hs_plans {
    struct hs_map by_shape;
    struct hs_arena arena;
    struct hs_arena *names; /* where labels are kept: it must last as long as they are used */
};

/* NULL for a shape of absurd size, or when out of memory. */
struct hs_plan *hs_plan_of(struct hs_plans *plans, const struct hs_shape *shape);
void hs_plans_deinit(struct hs_plans *plans);

static inline struct hs_plan *hs_step_element_plan(struct hs_plans *plans, struct hs_step *step)
{
    if (!step->element_plan && step->element)
        step->element_plan = hs_plan_of(plans, step->element);
    return step->element_plan;
}
