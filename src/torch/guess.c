/*
 * Finds references in bytes that no layout explains: a class from an extension, a lambda, a deleter's
 * context. Its edges are guesses, which count only where the target's own reference count has room for them.
 */
#include "torch/state.h"

enum {
    /* Enough for a deleter's context or a DLPack record, where malloc does not tell a size. */
    USUAL_BYTES = 80,
    LARGEST_LAMBDA = 256,
    LARGEST_VECTOR = 1 << 16,
    USUAL_OBJECT_BYTES = 256,
    MOST_RANGES = 64,
};

struct scan {
    struct hs_torch *torch;
    hs_node node;
    hs_edge_label label;
    struct {
        struct hs_range range;
        unsigned depth;
    } ranges[MOST_RANGES];
    size_t count;
};

static void add_range(struct scan *scan, hs_addr start, uint64_t size, unsigned depth)
{
    for (size_t index = 0; index < scan->count; index++)
        if (hs_range_contains(scan->ranges[index].range, start))
            return;
    if (scan->count == MOST_RANGES)
        return;
    scan->ranges[scan->count].range = (struct hs_range){start, start + size};
    scan->ranges[scan->count++].depth = depth;
}

/* Whether `address` is an object, which ends the scan there, linked or not. */
static bool link_object(struct scan *scan, hs_addr address)
{
    struct hs_torch *torch = scan->torch;
    struct hs_class *class = hs_torch_class_at(torch, address);
    if (class && class->kind != HS_KIND_NATIVE) {
        /* A weak pointer looks just like a strong one, and hooks hold those. */
        bool may_be_weak =
            class->kind == HS_KIND_AUTOGRAD || hs_torch_intrusive_counts(torch, address).weak > 1;
        if (!may_be_weak)
            hs_graph_add_edge(torch->graph, scan->node, hs_torch_node(torch, class, address), scan->label);
        return true;
    }
    if (class || !hs_python_is_object(torch->python, address))
        return class;
    hs_python_link(torch->python, scan->node, address, scan->label);
    return true;
}

/* Only the heap can hold what an object owns, and a storage's own data is never read. */
static bool may_be_owned(const struct scan *scan, hs_addr address)
{
    if (address % sizeof(hs_addr) || hs_range_contains(scan->torch->data_in_hand, address))
        return false;
    const struct hs_mapping *mapping = hs_target_mapping_at(scan->torch->target, address);
    return mapping && hs_mapping_is_heap(mapping);
}

static void add_allocation(struct scan *scan, hs_addr address, unsigned depth)
{
    uint64_t size = hs_torch_allocation_size(scan->torch, address);
    if (size <= LARGEST_LAMBDA)
        add_range(scan, address, size ? size : USUAL_BYTES, depth);
}

/* The bytes in use, if the three words at `address` look like a vector's; else 0. */
static uint64_t vector_bytes(struct hs_memory *memory, hs_addr address, hs_addr limit)
{
    hs_addr words[3];
    if (limit - address < sizeof(words) || !hs_read(memory, address, words, sizeof(words)))
        return 0;
    bool is_vector = words[0] < words[1] && words[1] <= words[2] && words[2] - words[0] <= LARGEST_VECTOR;
    return is_vector ? words[1] - words[0] : 0;
}

static void scan_range(struct scan *scan, struct hs_range range, unsigned depth)
{
    hs_addr word = 0;
    for (hs_addr at = range.start;
         at + sizeof(word) <= range.end && hs_read_u64(scan->torch->memory, at, &word); at += sizeof(word)) {
        if (!may_be_owned(scan, word) || link_object(scan, word) || !depth)
            continue;
        uint64_t used = vector_bytes(scan->torch->memory, at, range.end);
        if (used) {
            add_range(scan, word, used, depth - 1);
            at += 2 * sizeof(word);
        } else {
            add_allocation(scan, word, depth - 1);
        }
    }
}

static void run(struct scan *scan)
{
    for (size_t index = 0; index < scan->count; index++)
        scan_range(scan, scan->ranges[index].range, scan->ranges[index].depth);
}

void hs_torch_guess(struct hs_torch *torch, hs_node node, struct hs_range range, unsigned depth,
                    hs_edge_label label)
{
    struct scan scan = {.torch = torch, .node = node, .label = label | HS_EDGE_GUESSED};
    add_range(&scan, range.start, range.end - range.start, depth);
    run(&scan);
}

void hs_torch_guess_at(struct hs_torch *torch, hs_node node, hs_addr address, unsigned depth,
                       hs_edge_label label)
{
    struct scan scan = {.torch = torch, .node = node, .label = label | HS_EDGE_GUESSED};
    if (may_be_owned(&scan, address) && !link_object(&scan, address))
        add_allocation(&scan, address, depth);
    run(&scan);
}

void hs_torch_guess_object(struct hs_torch *torch, hs_node node, hs_addr object)
{
    uint64_t size = hs_torch_allocation_size(torch, object);
    hs_torch_guess(torch, node, (struct hs_range){object, object + (size ? size : USUAL_OBJECT_BYTES)}, 1,
                   hs_edge(HS_EDGE_MEMBER, 0));
}
