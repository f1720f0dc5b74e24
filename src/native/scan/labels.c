#include "native/scan/labels.h"

/* An object that leads to less is a detail of the object that leads to it. */
#define LARGE_OBJECT HS_MIB

enum {
    /* A thread's table of libraries, and each library's variables, lie within this distance. */
    THREAD_STORAGE_DISTANCE = 2 * HS_COST_OF_A_STEP + 1,
};

struct labelling {
    const struct hs_block_owners *owners;
    uint32_t *type_of;
    uint32_t *reach; /* for each block: the bytes that it leads to, up to LARGE_OBJECT */
};

static bool is_threads(const struct hs_pointer_source *source)
{
    return source->kind == HS_FROM_THREAD_LOCAL || source->kind == HS_FROM_STACK;
}

static void read_types(struct labelling *labelling, struct hs_cpp_types *types)
{
    const struct hs_block_owners *owners = labelling->owners;
    const struct hs_native_blocks *blocks = owners->pointers->blocks;
    for (uint32_t block = 0; block < blocks->list.count; block++) {
        const struct hs_pointer_source *source =
            owners->routes[block].is_settled ? hs_block_source(owners, block) : NULL;
        bool is_labelled = source && (source->kind <= HS_FROM_INTERPRETER || is_threads(source));
        uint32_t type = is_labelled ? types->of_block[block] : HS_NO_CPP_TYPE;
        labelling->type_of[block] =
            type != HS_NO_CPP_TYPE && !types->list.items[type].is_standard ? type : HS_NO_CPP_TYPE;
        labelling->reach[block] = (uint32_t)HS_MIN((uint64_t)blocks->list.items[block].size, LARGE_OBJECT);
    }
}

static void measure_reach(struct labelling *labelling)
{
    const struct hs_block_owners *owners = labelling->owners;
    uint32_t *reach = labelling->reach;
    for (size_t index = owners->order.count; index-- > 0;) {
        uint32_t block = owners->order.items[index];
        uint32_t parent = owners->routes[block].parent;
        if (parent != HS_NO_NATIVE)
            reach[parent] = (uint32_t)HS_MIN(reach[parent] + reach[block], LARGE_OBJECT);
    }
}

/*
 * A thread often keeps a shortcut to the busy part of an object, as a profiler does to its queue of events.
 * The search came by the shortcut, so the type is taken from the object that also points there.
 */
static void label_past_shortcuts(struct labelling *labelling)
{
    const struct hs_block_owners *owners = labelling->owners;
    uint32_t *type_of = labelling->type_of;
    /* For each block, the type of the nearest object that it is a part of. */
    HS_AUTO_FREE uint32_t *nearest = hs_alloc(owners->pointers->blocks->list.count + 1, sizeof(*nearest));
    HS_AUTO_VEC HS_VEC(uint32_t) typed = {0};
    for (size_t index = 0; nearest && index < owners->order.count; index++) {
        uint32_t block = owners->order.items[index];
        uint32_t parent = owners->routes[block].parent;
        nearest[block] =
            type_of[block] == HS_NO_CPP_TYPE && parent != HS_NO_NATIVE ? nearest[parent] : type_of[block];
        if (nearest[block] != HS_NO_CPP_TYPE)
            hs_vec_push(&typed, block);
    }
    hs_vec_each (block, &typed) {
        hs_each_pointer (pointer, owners->pointers, owners->pointers->of_block[*block]) {
            uint32_t part = pointer->block;
            if (pointer->grade <= HS_POINTER_START && labelling->reach[part] == LARGE_OBJECT &&
                owners->routes[part].is_settled && is_threads(hs_block_source(owners, part)) &&
                owners->routes[part].distance > THREAD_STORAGE_DISTANCE && nearest[part] == HS_NO_CPP_TYPE)
                type_of[part] = nearest[part] = nearest[*block];
        }
    }
}

bool hs_label_blocks(const struct hs_block_owners *owners, struct hs_cpp_types *types, uint32_t *type_of)
{
    HS_AUTO_FREE uint32_t *reach = hs_alloc(owners->pointers->blocks->list.count + 1, sizeof(*reach));
    struct labelling labelling = {.owners = owners, .type_of = type_of, .reach = reach};
    if (!reach)
        return false;
    read_types(&labelling, types);
    measure_reach(&labelling);
    label_past_shortcuts(&labelling);
    hs_vec_each (block, &owners->order) {
        uint32_t parent = owners->routes[*block].parent;
        if (parent != HS_NO_NATIVE && type_of[parent] != HS_NO_CPP_TYPE &&
            (type_of[*block] == HS_NO_CPP_TYPE || reach[*block] < LARGE_OBJECT))
            type_of[*block] = type_of[parent];
    }
    return true;
}
