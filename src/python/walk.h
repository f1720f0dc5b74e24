/* Turns objects into nodes, edges and blocks. The files in objects/ build on this. */
#pragma once

#include "python/types.h"

/* What the walk keeps between objects. A visitor that needs `running_frames` or `closures` defers its visit.
 */
struct hs_py_walk {
    uint32_t frame_type;            /* in the graph, of running frames */
    const struct hs_starts *starts; /* or NULL; see hs_python_fold_records */
    bool defers_records, sums_pooled_blocks;
    HS_VEC(hs_addr) unqueued;     /* the objects on the collector's lists that may be records */
    struct hs_map module_dicts;   /* the dicts of the modules in sys.modules */
    struct hs_map running_frames; /* the frames on a thread's stack */
    struct hs_map closures;       /* from a tuple to the function that links its cells, or to 0 if it does */
    struct hs_map string_tables;  /* the dicts that intern strings */
    HS_VEC(struct hs_python_thread) threads;
};

/* The node of a live object, queued if new. HS_NO_NODE for a non-object, or a static one that is no type. */
hs_node hs_py_node(struct hs_python *python, hs_addr object);
/* Makes a function, not its closure's tuple, link the cells, unless the tuple has linked them already. */
void hs_py_note_closure(struct hs_python *python, hs_addr function);
/* Links each word of `range` that points at an object, as a guess. */
void hs_py_scan(struct hs_python *python, hs_node from, struct hs_range range);

/* Gives `owner` an allocation of `size` bytes, as the allocator rounds it. */
void hs_py_add_block(struct hs_python *python, hs_node owner, hs_addr address, uint64_t size);
/* Gives `owner` the object's own allocation, and a str's buffers. */
void hs_py_add_object_blocks(struct hs_python *python, hs_node owner, hs_addr object,
                             const struct hs_py_type *info);
/* The size leaves out what is allocated before the object, such as the collector's header. */
uint64_t hs_py_object_size(struct hs_python *python, hs_addr object, const struct hs_py_type *info);
/* Whether bytes that read as a live object, and that no exact reference leads to, can be taken for one. */
bool hs_py_is_good_guess(struct hs_python *python, hs_addr object, const struct hs_py_type *info,
                         uint32_t references);
/* How many items an object of variable size was allocated with. */
uint64_t hs_py_item_count(struct hs_python *python, hs_addr object, const struct hs_py_type *info);
/* Whether to read `count` items of `size` bytes at `address`. If they cannot be real, it warns. */
bool hs_py_check_items(struct hs_python *python, hs_node owner, hs_addr address, uint64_t count,
                       uint64_t size);
/* Warns that some of what `node` holds could not be found. */
void hs_py_warn_torn(struct hs_python *python, hs_node node);

/*
 * A link waits for two reads from anywhere in memory: the object's header, and its entry in the graph's
 * index. Asking for those of the next few links ahead lets the waits overlap. It does not pay for very few.
 */
enum {
    HS_PY_PREFETCH_DISTANCE = 12,
    HS_PY_FEWEST_PREFETCHED = 4,
};

enum {
    HS_PY_SHORTEST_STRING_TABLE = 32
};

static inline void hs_py_prefetch(const struct hs_python *python, hs_addr object)
{
    if (!object || object == python->runtime->none)
        return;
    __builtin_prefetch(hs_memory_loaded(python->cursor.memory, object));
    hs_graph_prefetch(python->graph, object);
}

/* Where prefetching starts in a run of `count` links: at the end, if it does not pay. */
static inline uint64_t hs_py_first_prefetched(uint64_t count)
{
    return count < HS_PY_FEWEST_PREFETCHED ? count : 0;
}
