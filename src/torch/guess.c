#include "torch/guess.h"

#include "target/scan.h"
#include "torch/nodes.h"
#include "torch/objects.h"

enum {
    /* Enough for a deleter's context or a DLPack record, where malloc does not tell a size. */
    USUAL_BYTES = 80,
    LARGEST_LAMBDA = 256,
    LARGEST_VECTOR = 1 << 16,
    USUAL_OBJECT_BYTES = 256,
    MOST_RANGES = 64,
};

struct search {
    struct hs_torch *torch;
    hs_node node;
    hs_edge_label label;
    struct {
        struct hs_range range;
        unsigned depth;
    } ranges[MOST_RANGES];
    size_t count;
};

static void add_range(struct search *search, hs_addr start, uint64_t size, unsigned depth)
{
    for (size_t index = 0; index < search->count; index++)
        if (hs_range_contains(search->ranges[index].range, start))
            return;
    if (search->count == MOST_RANGES)
        return;
    search->ranges[search->count].range = (struct hs_range){start, start + size};
    search->ranges[search->count++].depth = depth;
}

/* Links the object at `address` if it may be owned. True for any object, which is then not scanned. */
static bool link_object(struct search *search, hs_addr address)
{
    struct hs_torch *torch = search->torch;
    struct hs_class *class = hs_torch_class_at(torch, address);
    if (class && class->kind != HS_KIND_NATIVE) {
        /* A weak pointer looks just like a strong one, and hooks hold those. */
        bool may_be_weak =
            class->kind == HS_KIND_AUTOGRAD || hs_torch_intrusive_counts(torch, address).weak > 1;
        if (!may_be_weak)
            hs_graph_add_edge(torch->graph, search->node, hs_torch_node(torch, class, address),
                              search->label);
        return true;
    }
    if (class || !hs_python_is_object(torch->python, address))
        return class;
    hs_python_link(torch->python, search->node, address, search->label);
    return true;
}

/* Only the heap can hold what an object owns, and a storage's own data is never read. */
static bool may_be_owned(const struct search *search, hs_addr address)
{
    if (address % sizeof(hs_addr) || hs_range_contains(search->torch->current_data, address))
        return false;
    const struct hs_mapping *mapping = hs_target_mapping_at(search->torch->target, address);
    return mapping && hs_mapping_is_heap(mapping);
}

static void add_allocation(struct search *search, hs_addr address, unsigned depth)
{
    uint64_t size = hs_torch_allocation_size(search->torch, address);
    if (size <= LARGEST_LAMBDA)
        add_range(search, address, size ? size : USUAL_BYTES, depth);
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

static void scan_range(struct search *search, struct hs_range range, unsigned depth)
{
    for (struct hs_scan scan = hs_scan_pointers(search->torch->cursor.memory, range); hs_scan_next(&scan);) {
        hs_addr word = scan.word;
        if (!may_be_owned(search, word) || link_object(search, word) || !depth)
            continue;
        uint64_t used = vector_bytes(scan.memory, scan.address, range.end);
        if (used) {
            add_range(search, word, used, depth - 1);
            scan.rest.start += 2 * sizeof(word);
        } else {
            add_allocation(search, word, depth - 1);
        }
    }
}

static void run(struct search *search)
{
    for (size_t index = 0; index < search->count; index++)
        scan_range(search, search->ranges[index].range, search->ranges[index].depth);
}

void hs_torch_guess(struct hs_torch *torch, hs_node node, struct hs_range range, unsigned depth,
                    hs_edge_label label)
{
    struct search search = {.torch = torch, .node = node, .label = label | HS_EDGE_GUESSED};
    add_range(&search, range.start, range.end - range.start, depth);
    run(&search);
}

void hs_torch_guess_at(struct hs_torch *torch, hs_node node, hs_addr address, unsigned depth,
                       hs_edge_label label)
{
    struct search search = {.torch = torch, .node = node, .label = label | HS_EDGE_GUESSED};
    if (may_be_owned(&search, address) && !link_object(&search, address))
        add_allocation(&search, address, depth);
    run(&search);
}

void hs_torch_guess_object(struct hs_torch *torch, hs_node node, hs_addr object)
{
    uint64_t size = hs_torch_allocation_size(torch, object);
    hs_torch_guess(torch, node, (struct hs_range){object, object + (size ? size : USUAL_OBJECT_BYTES)}, 1,
                   hs_edge(HS_EDGE_MEMBER, 0));
}
