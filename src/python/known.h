/* The C types that the walker knows by more than a scan. A new container is one more row in known.c. */
#pragma once

#include "python/plan.h"

/* A reference in a known struct. */
struct hs_py_known_member {
    const char *member;   /* in the layout; a release may lack it */
    const char *spelling; /* as a Python attribute, or NULL for none */
    hs_edge_label flags;
};

struct hs_py_known_type {
    const char *symbol; /* or NULL, if it is known by name */
    const char *name;   /* its tp_name */
    enum hs_py_body body;
    enum hs_role role;
    hs_py_expander *expand;
    const char *shape;                        /* the struct that has `members` */
    const struct hs_py_known_member *members; /* ends with a zeroed one */
    bool is_scanned;                          /* `expand` and `members` do not cover all its references */
    uint8_t unseen_references;
};

/* Looks up the builtin types' symbols. */
void hs_py_find_known_types(struct hs_python *python);
/* The row for exactly this C type, or NULL. */
const struct hs_py_known_type *hs_py_known_type(const struct hs_python *python, hs_addr type,
                                                const char *name);
