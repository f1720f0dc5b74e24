/* An edge's label: how to spell it, and how far to trust it. Only edges in a report are spelled. */
#pragma once

#include "base/common.h"

/* A spelling in bits 56 to 58, flags above it, and the spelling's value below it. */
typedef uint64_t hs_edge_label;

enum hs_spelling {
    HS_EDGE_HIDDEN,     /* nothing: a cell's contents, a tensor's TensorImpl, a running frame's stack slot */
    HS_EDGE_ATTRIBUTES, /* nothing, and the keys of the dict that it leads to are spelled .name */
    HS_EDGE_ATTRIBUTE,  /* .name, also for a frame's local; the value is the address of a str */
    HS_EDGE_CLOSURE,    /* .<closure>.name; the value is the address of a str */
    HS_EDGE_FIELD,      /* .name; the value is an inert C string here, which outlives the graph */
    HS_EDGE_INDEX,      /* [3] */
    HS_EDGE_ITEM,       /* [key]; the value is the address of the key */
    /* A dict's key, a set's element, or a pointer found by scanning: no Python spelling. The value is how
     * many further references the edge stands for. */
    HS_EDGE_MEMBER,
};

/* A scan of native memory found it. It is dropped unless nothing else is known to keep the target alive. */
#define HS_EDGE_SCANNED (UINT64_C(1) << 59)
/* The reference is not in the count that the target records. */
#define HS_EDGE_UNCOUNTED (UINT64_C(1) << 60)
/* A scan found it. It is dropped if the target's count has no room for it. */
#define HS_EDGE_GUESSED (UINT64_C(1) << 61)
/* Context, not content: an object's class, a function's globals, a class's bases. It names nothing. */
#define HS_EDGE_INTERNAL (UINT64_C(1) << 62)
/* Set by graph/roots.c on an edge that must not count as keeping its target alive. */
#define HS_EDGE_DROPPED (UINT64_C(1) << 63)

#define HS_EDGE_VALUE_MASK ((UINT64_C(1) << 56) - 1)

static inline hs_edge_label hs_edge(enum hs_spelling spelling, uint64_t value)
{
    return (uint64_t)spelling << 56 | (value & HS_EDGE_VALUE_MASK);
}

static inline hs_edge_label hs_edge_field(const char *name)
{
    return hs_edge(HS_EDGE_FIELD, (uintptr_t)name);
}

static inline enum hs_spelling hs_edge_spelling(hs_edge_label label)
{
    return (enum hs_spelling)(label >> 56 & 0x7);
}

static inline uint64_t hs_edge_value(hs_edge_label label)
{
    return label & HS_EDGE_VALUE_MASK;
}

static inline uint32_t hs_edge_references(hs_edge_label label)
{
    return 1 + (hs_edge_spelling(label) == HS_EDGE_MEMBER ? (uint32_t)hs_edge_value(label) : 0);
}

static inline const char *hs_edge_field_name(hs_edge_label label)
{
    return (const char *)(uintptr_t)hs_edge_value(label); /* NOLINT(performance-no-int-to-ptr) */
}
