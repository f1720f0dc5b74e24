#include "native/scan/rows.h"

/* A type with less goes with the rest of its library, and a library with less with the other libraries. */
#define NOTABLE_BYTES (256 * HS_KIB)
#define NO_GROUP UINT32_MAX

enum {
    LONGEST_LIBRARY = 80
};

/* The first groups. One for each module follows, and then one for each C++ type. */
enum {
    OTHER_LIBRARIES,
    THREAD_LOCALS,
    STACKS,
    LOST,
    POSSIBLY_LOST,
    FIRST_MODULE
};

static const struct {
    const char *path;
    enum hs_native_keeper keeper;
} FIXED_GROUPS[FIRST_MODULE] = {
    [OTHER_LIBRARIES] = {"<other libraries>", HS_KEPT_BY_LIBRARY},
    [THREAD_LOCALS] = {"<thread-local storage>", HS_KEPT_BY_THREAD},
    [STACKS] = {"<running native code>", HS_KEPT_BY_THREAD},
    [LOST] = {"<lost by native code>", HS_KEPT_BY_NOTHING},
    [POSSIBLY_LOST] = {"<possibly lost by native code>", HS_KEPT_DOUBTFULLY},
};

struct group {
    uint64_t bytes;
    uint32_t joins; /* the group that takes it in, or itself */
    hs_node node;   /* 0 until it has one */
};

struct grouping {
    const struct hs_block_owners *owners;
    struct hs_cpp_types *types;
    struct hs_graph *graph;
    struct hs_native *native;
    uint32_t first_type;
    uint32_t *group_of; /* for each block */
    struct group *groups;
    struct hs_string_map nodes; /* by path */
};

static uint32_t group_of_source(const struct hs_pointer_source *source)
{
    switch (source->kind) {
    case HS_FROM_GLOBALS:
    case HS_FROM_INTERPRETER:
        return FIRST_MODULE + source->module;
    case HS_FROM_THREAD_LOCAL:
        return THREAD_LOCALS;
    case HS_FROM_STACK:
        return STACKS;
    case HS_FROM_DOUBT:
        return POSSIBLY_LOST;
    default:
        return NO_GROUP;
    }
}

static void group_blocks(struct grouping *grouping, const uint32_t *type_of)
{
    const struct hs_block_owners *owners = grouping->owners;
    for (uint32_t block = 0; block < owners->pointers->blocks->list.count; block++) {
        uint32_t *group = &grouping->group_of[block];
        if (!owners->routes[block].is_settled)
            *group = grouping->native->is_complete && grouping->native->is_swept ? LOST : NO_GROUP;
        else if (type_of[block] != HS_NO_CPP_TYPE)
            *group = grouping->first_type + type_of[block];
        else
            *group = group_of_source(hs_block_source(owners, block));
    }
}

static uint32_t group_of_module(const struct grouping *grouping, const struct hs_module *module)
{
    return FIRST_MODULE + (uint32_t)(module - grouping->types->target->modules.items);
}

/* A template's instances have one name, and so do a class and the control blocks of its shared pointers. */
static void join_namesakes(struct grouping *grouping)
{
    HS_CLEANUP(hs_string_map_deinit) struct hs_string_map first_of_name = {0};
    for (uint32_t type = 0; type < grouping->types->list.count; type++) {
        struct group *group = &grouping->groups[grouping->first_type + type];
        uint64_t *first = group->bytes
                              ? hs_string_map_insert(&first_of_name, grouping->types->list.items[type].name)
                              : NULL;
        if (first && !*first)
            *first = grouping->first_type + type;
        else if (first) {
            group->joins = (uint32_t)*first;
            grouping->groups[*first].bytes += group->bytes;
        }
    }
}

static void join_small_groups(struct grouping *grouping, uint32_t count)
{
    for (uint32_t index = count; index-- > FIRST_MODULE;) {
        struct group *group = &grouping->groups[index];
        if (group->joins != index || group->bytes >= NOTABLE_BYTES)
            continue;
        group->joins =
            index < grouping->first_type
                ? OTHER_LIBRARIES
                : group_of_module(grouping, grouping->types->list.items[index - grouping->first_type].module);
        grouping->groups[group->joins].bytes += group->bytes;
    }
}

static hs_node add_root(struct grouping *grouping, uint32_t index)
{
    struct hs_graph *graph = grouping->graph;
    struct hs_native_root root = {.keeper =
                                      index < FIRST_MODULE ? FIXED_GROUPS[index].keeper : HS_KEPT_BY_LIBRARY};
    const char *path = index < FIRST_MODULE ? FIXED_GROUPS[index].path : NULL;
    if (!path) {
        const struct hs_cpp_type *type =
            index < grouping->first_type ? NULL : &grouping->types->list.items[index - grouping->first_type];
        const char *file = hs_base_name(
            (type ? type->module : &grouping->types->target->modules.items[index - FIRST_MODULE])->path);
        root.library = hs_arena_inert(&graph->arena, file, strlen(file), LONGEST_LIBRARY);
        root.type = type ? type->name : NULL;
        path =
            hs_arena_printf(&graph->arena, "<%s%s%s>", root.library, type ? " " : "", type ? root.type : "");
    }
    /* Two libraries in different folders can have one name. */
    uint64_t *known = hs_string_map_insert(&grouping->nodes, path);
    if (!known || *known)
        return known ? (hs_node)*known : HS_NO_NODE;
    uint32_t type =
        hs_graph_add_type(graph, (struct hs_type){.name = "native blocks", .kind = HS_KIND_SCANNED});
    *known = root.node = hs_graph_add_node(graph, 0, type, 0);
    hs_graph_add_root(graph, root.node, HS_ROOT_NATIVE, path);
    if (root.node != HS_NO_NODE)
        hs_vec_push(&grouping->native->roots, root);
    return root.node;
}

static hs_node node_of_group(struct grouping *grouping, uint32_t index)
{
    while (grouping->groups[index].joins != index)
        index = grouping->groups[index].joins;
    if (!grouping->groups[index].node)
        grouping->groups[index].node = add_root(grouping, index);
    return grouping->groups[index].node;
}

void hs_native_rows_assign(const struct hs_block_owners *owners, struct hs_cpp_types *types, uint32_t *labels,
                           struct hs_graph *graph, hs_node *node_of, struct hs_native *native)
{
    const struct hs_native_blocks *blocks = owners->pointers->blocks;
    uint32_t *group_of = labels;
    struct grouping grouping = {.owners = owners,
                                .types = types,
                                .graph = graph,
                                .native = native,
                                .first_type = FIRST_MODULE + (uint32_t)types->target->modules.count,
                                .group_of = group_of};
    group_blocks(&grouping, group_of);
    uint32_t count = grouping.first_type + (uint32_t)types->list.count;
    HS_AUTO_FREE struct group *groups = grouping.groups = hs_alloc(count, sizeof(*groups));
    if (!groups)
        return;
    for (uint32_t index = 0; index < count; index++)
        groups[index].joins = index;
    for (uint32_t block = 0; block < blocks->list.count; block++)
        if (group_of[block] != NO_GROUP)
            groups[group_of[block]].bytes += hs_native_block_bytes(&blocks->list.items[block]);
    join_namesakes(&grouping);
    join_small_groups(&grouping, count);
    for (uint32_t block = 0; block < blocks->list.count; block++)
        if (group_of[block] != NO_GROUP)
            node_of[block] = node_of_group(&grouping, group_of[block]);
    hs_string_map_deinit(&grouping.nodes);
}
