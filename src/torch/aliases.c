#include "torch/aliases.h"

#include "torch/nodes.h"

typedef HS_VEC(struct hs_buffer *) buffer_list;

/* A buffer that lies wholly inside another. */
struct alias {
    struct hs_buffer buffer;
    size_t container;
};

typedef HS_VEC(struct alias) alias_list;

static hs_addr end_of(const struct hs_buffer *buffer)
{
    return buffer->payload.address + buffer->payload.size;
}

/* Among buffers that start together, the likeliest owner comes first. */
static int by_place(const void *left, const void *right)
{
    const struct hs_buffer *a = left;
    const struct hs_buffer *b = right;
    if (a->payload.device != b->payload.device)
        return HS_ORDER(a->payload.device, b->payload.device);
    if (a->payload.address != b->payload.address)
        return HS_ORDER(a->payload.address, b->payload.address);
    if (a->is_allocation != b->is_allocation)
        return HS_ORDER(b->is_allocation, a->is_allocation);
    if (a->payload.size != b->payload.size)
        return HS_ORDER(b->payload.size, a->payload.size);
    if (a->has_deleter != b->has_deleter)
        return HS_ORDER(b->has_deleter, a->has_deleter);
    return HS_ORDER(a->payload.owner, b->payload.owner);
}

/* A storage that has a deleter keeps the memory's owner, even where no scan can tell how. */
static void add_keeping_edge(struct hs_graph *graph, const struct hs_buffer *buffer, hs_node owner)
{
    if (buffer->has_deleter && buffer->payload.owner != owner)
        hs_graph_add_edge(graph, buffer->payload.owner, owner,
                          hs_edge(HS_EDGE_HIDDEN, 0) | HS_EDGE_UNCOUNTED);
}

/* Leaves sorted buffers that do not overlap. */
static void trim_buffers(struct hs_torch *torch, alias_list *aliases)
{
    hs_vec_sort(&torch->walk->buffers, by_place);
    size_t kept = 0;
    hs_vec_each (buffer, &torch->walk->buffers) {
        const struct hs_buffer *last = kept ? &torch->walk->buffers.items[kept - 1] : NULL;
        if (last && last->payload.device == buffer->payload.device &&
            buffer->payload.address < end_of(last)) {
            if (end_of(buffer) <= end_of(last)) {
                hs_vec_push(aliases, (struct alias){*buffer, kept - 1});
                continue;
            }
            buffer->payload.size = end_of(buffer) - end_of(last);
            buffer->payload.address = end_of(last);
        }
        torch->walk->buffers.items[kept++] = *buffer;
    }
    torch->walk->buffers.count = kept;
}

/* The index of the first buffer that ends after `address`. */
static size_t first_after(const buffer_list *buffers, hs_addr address)
{
    size_t low = 0;
    for (size_t high = buffers->count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (end_of(buffers->items[middle]) <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* Cuts borrowed buffers out of a block. They go to the block's owner, since only freeing it frees them. */
static void cut_block(struct hs_graph *graph, size_t index, const buffer_list *borrowed)
{
    struct hs_block block = graph->blocks.items[index];
    hs_addr start = block.address;
    hs_addr end = start + block.size;
    for (size_t next = first_after(borrowed, start);
         next < borrowed->count && borrowed->items[next]->payload.address < end; next++) {
        struct hs_buffer *buffer = borrowed->items[next];
        if (buffer->payload.address > start)
            hs_graph_add_block(graph, block.owner, start, buffer->payload.address - start, block.class);
        start = HS_MIN(end, end_of(buffer));
        buffer->owner = block.owner;
    }
    if (start != block.address) {
        graph->blocks.items[index].address = start;
        graph->blocks.items[index].size = (uint32_t)(end - start);
    }
}

static void cut_blocks(struct hs_graph *graph, const buffer_list *borrowed)
{
    size_t count = graph->blocks.count;
    for (size_t index = 0; index < count; index++)
        if (graph->blocks.items[index].class != HS_BLOCK_TORCH)
            cut_block(graph, index, borrowed);
    size_t kept = 0;
    hs_vec_each (block, &graph->blocks)
        if (block->size)
            graph->blocks.items[kept++] = *block;
    graph->blocks.count = kept;
}

static bool is_on_cpu(const struct hs_graph *graph, const struct hs_buffer *buffer)
{
    return buffer->payload.device < graph->devices.count &&
           strcmp(graph->devices.items[buffer->payload.device], "cpu") == 0;
}

static void find_storages_of_tensors(const struct hs_graph *graph, struct hs_map *storages)
{
    for (hs_node node = 0; node < graph->nodes.count; node++)
        if (hs_graph_kind(graph, node) == HS_KIND_TENSOR)
            hs_graph_each_edge (edge, graph, node)
                if (hs_graph_kind(graph, graph->edge_targets.items[edge]) == HS_KIND_STORAGE)
                    hs_map_set(storages, graph->edge_targets.items[edge], true);
}

static bool is_a_private_file(const struct hs_torch *torch, const struct hs_buffer *buffer)
{
    const struct hs_mapping *mapping = hs_target_mapping_at(torch->target, buffer->payload.address);
    return is_on_cpu(torch->graph, buffer) && mapping &&
           (mapping->flags & (HS_MAPPING_FILE | HS_MAPPING_SHARED)) == HS_MAPPING_FILE;
}

/*
 * A checkpoint is mapped as one storage, and each weight is a slice of it. The rest of the file, such as a
 * head that the model lacks, is never read and takes no memory. So there the slices count in place of the
 * whole.
 */
static void count_only_slices_of_files(struct hs_torch *torch, const alias_list *aliases)
{
    HS_CLEANUP(hs_map_deinit) struct hs_map used = {0};
    hs_addr counted_to = 0;
    hs_vec_each (alias, aliases) {
        struct hs_buffer *file = &torch->walk->buffers.items[alias->container];
        if (!is_a_private_file(torch, file))
            continue;
        if (!used.count && hs_map_set(&used, HS_TOP_NODE, true))
            find_storages_of_tensors(torch->graph, &used);
        if (hs_map_find(&used, file->payload.owner))
            continue;
        struct hs_payload slice = alias->buffer.payload;
        slice.address = HS_MAX(slice.address, counted_to);
        counted_to = HS_MAX(counted_to, end_of(&alias->buffer));
        slice.size = counted_to - slice.address;
        slice.owner = file->payload.owner;
        hs_vec_push(&torch->graph->payloads, slice);
        file->payload.size = 0;
    }
}

void hs_torch_settle_payloads(struct hs_torch *torch)
{
    struct hs_graph *graph = torch->graph;
    HS_AUTO_VEC alias_list aliases = {0};
    trim_buffers(torch, &aliases);
    HS_AUTO_VEC buffer_list borrowed = {0};
    hs_vec_each (buffer, &torch->walk->buffers) {
        buffer->owner = buffer->payload.owner;
        if (!buffer->is_allocation && is_on_cpu(graph, buffer))
            hs_vec_push(&borrowed, buffer);
    }
    if (borrowed.count)
        cut_blocks(graph, &borrowed);
    count_only_slices_of_files(torch, &aliases);
    hs_vec_each (buffer, &torch->walk->buffers) {
        add_keeping_edge(graph, buffer, buffer->owner);
        buffer->payload.owner = buffer->owner;
        hs_vec_push(&graph->payloads, buffer->payload);
    }
    hs_vec_each (alias, &aliases)
        add_keeping_edge(graph, &alias->buffer, torch->walk->buffers.items[alias->container].owner);
    hs_vec_deinit(&torch->walk->buffers);
}
