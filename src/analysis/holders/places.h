/*
 * The tree of names. It grows from the roots, best names first, through every namespace that leads to weight.
 * Its inner places are the namespaces, each named once. Its leaves are variables: a place that could be set
 * to None. Two variables may hold the same object.
 */
#pragma once

#include "analysis/holders/steps.h"

#define HS_NO_PLACE UINT32_MAX

struct hs_place {
    struct hs_position position;
    uint32_t parent;  /* or HS_NO_PLACE; it comes earlier in the tree's array */
    uint32_t edge;    /* from the parent's node, or HS_NO_EDGE */
    uint32_t model;   /* the place of the model whose row this is folded into, or HS_NO_PLACE */
    uint32_t cost;    /* of its name: low for a short, public one in the user's code */
    const char *name; /* if its path starts here: "__main__", "train()", "<garbage Node>" */
    enum hs_root root;
    uint16_t depth;
    bool is_users; /* it is reached from the user's code, not from a library's */
    bool is_split;
    bool is_unnamed;   /* some step on its path has no Python name */
    bool is_temporary; /* a library call's local, or a value on a frame's stack: it goes when the call returns
                        */
    bool is_pattern;   /* it stands for the same variable in many layers, and has the first one's edge */
};

/* A variable and an object that it holds. A model, or a kind of garbage, is one variable with many. */
struct hs_binding {
    uint32_t place;
    hs_node node;
};

struct hs_places {
    HS_VEC(struct hs_place) tree;
    HS_VEC(struct hs_binding) bindings;
    struct hs_map place_of_split; /* from a namespace's node */
    uint8_t *marks;               /* holders/marks.h */
    struct hs_arena names;
};

/* Call deinit whatever this gives. */
struct hs_error *hs_places_init(struct hs_places *places, const struct hs_heap *heap);
void hs_places_deinit(struct hs_places *places);

/* Joins variables that differ only in their indices into one, such as model.blocks[*].cache. */
void hs_places_join_patterns(struct hs_places *places, const struct hs_heap *heap);

void hs_place_spell(const struct hs_heap *heap, const struct hs_places *places, uint32_t place,
                    struct hs_text *path);
const char *hs_place_path(const struct hs_heap *heap, const struct hs_places *places, uint32_t place,
                          struct hs_arena *arena);
/* Whether `place` is `ancestor`, or lies below it. */
bool hs_place_is_under(const struct hs_places *places, uint32_t place, uint32_t ancestor);
/* The place of the object whose attribute, item or local `place` is, or HS_NO_PLACE. */
uint32_t hs_place_owner(const struct hs_places *places, uint32_t place);
const char *hs_root_name(enum hs_root root);
/* Whether code in `file` is the user's own, and not installed. */
bool hs_is_users_file(const char *file);
