/*
 * The tree of names. Each node of it is a place: an object together with one path to it. The inner places are
 * namespaces (modules, frames, instances), whose parts are named one by one. The leaves are variables, which
 * the user could set to None. Each namespace has one place, but two variables may hold the same object.
 */
#pragma once

#include "analysis/holders/steps.h"
#include "analysis/user_code.h"

#define HS_NO_PLACE UINT32_MAX
/* Follows the type in the name of a tensor or a storage that exists in C++ only. */
#define HS_WITHOUT_OBJECT " with no Python object"

struct hs_place {
    struct hs_position position;
    uint32_t parent;             /* or HS_NO_PLACE; it comes earlier in the tree's array */
    uint32_t edge;               /* from the parent's node, or HS_NO_EDGE */
    uint32_t model;              /* the place of the model whose row this is folded into, or HS_NO_PLACE */
    uint32_t cost;               /* of its name: low for a short, public one in the user's code */
    const char *name;            /* if its path starts here: "__main__", "train()", "<garbage Node>" */
    const char *unnumbered_name; /* of a call: "train()" for "train()#2"; else NULL */
    /* If it stands for many variables, their path with stars. Its edge is then the first one's. */
    struct hs_path pattern;
    uint32_t first_binding; /* plus one; or 0 */
    enum hs_root root;
    uint16_t depth;
    bool is_users;     /* it is reached from the user's code, not from a library's */
    bool is_split;     /* it is a namespace */
    bool is_unnamed;   /* some step on its path has no Python name */
    bool is_temporary; /* a local of a library call, or a value on a frame's stack */
};

/* A variable and an object that it holds. A model, or a kind of garbage, is one variable with many. */
struct hs_binding {
    uint32_t place;
    hs_node node;
    uint32_t parent, edge; /* as in a place: the way by which the object was reached */
    uint32_t next;         /* the next binding of the same place, plus one; or 0 */
};

struct hs_places {
    HS_VEC(struct hs_place) tree;
    HS_VEC(struct hs_binding) bindings;
    hs_nodes running_code;        /* the user's frames and generators, among the namespaces */
    struct hs_map place_of_split; /* from a namespace's node */
    uint8_t *marks;               /* holders/marks.h */
    struct hs_arena names;
};

/* Fills in `first_binding`, `next` and `running_code`, once the tree and the bindings are complete. */
void hs_places_index(struct hs_places *places, const struct hs_heap *heap);
void hs_places_deinit(struct hs_places *places);

static inline const struct hs_binding *hs_binding_at(const struct hs_places *places, uint32_t number)
{
    return number ? &places->bindings.items[number - 1] : NULL;
}

#define hs_each_binding(binding, places, place)                                \
    for (const struct hs_binding *binding =                                    \
             hs_binding_at(places, (places)->tree.items[place].first_binding); \
         (binding); (binding) = hs_binding_at(places, (binding)->next))

/* A dotted name such as torch.nn or Trainer.fit() has one step for each part. */
struct hs_path hs_root_steps(struct hs_arena *arena, const char *name);
struct hs_path hs_place_steps(const struct hs_heap *heap, const struct hs_places *places, uint32_t place,
                              struct hs_arena *arena);
const char *hs_place_path(const struct hs_heap *heap, const struct hs_places *places, uint32_t place,
                          struct hs_arena *arena);
/* Whether `place` is `ancestor`, or lies below it. */
bool hs_place_is_under(const struct hs_places *places, uint32_t place, uint32_t ancestor);
/* The place of the object whose attribute, item or local `place` is, or HS_NO_PLACE. */
uint32_t hs_place_owner(const struct hs_places *places, uint32_t place);
const char *hs_root_name(enum hs_root root);
