#include "native/scan/pointers.h"

#include "base/parallel.h"
#include "base/prefetch.h"
#include "graph/index.h"

/* A block of this size is sampled before it is scanned. */
#define LARGE_BLOCK (64 * HS_KIB)
#define SAMPLE_BYTES UINT64_C(256)
#define SHORT_HEADER UINT64_C(16)
/* A cookie, a reference count or an allocator's own header takes no more. */
#define LONGEST_HEADER UINT64_C(64)
/* A struct, whose members and base classes are pointed to, is no larger. */
#define LARGEST_STRUCT (2 * HS_KIB)
/* An allocator rounds a request up by less than this, or by less than a quarter. */
#define MOST_PADDING UINT64_C(32)
#define MOST_POINTERS (UINT32_MAX - HS_GRANULE)

enum {
    WORD = sizeof(hs_addr),
    SAMPLES = 32,
    BLOCKS_PER_TASK = 1 << 13,
    PREFETCH_DISTANCE = 12,
    LONGEST_INLINE_STRING = 15,
    HASH_GROUP_BYTES = 16,
    SMALLEST_RUST_CAPACITY = 4,
};

/* One thread's scan. */
struct scanner {
    struct hs_pointers *found;
    uint32_t block; /* the one being scanned, or HS_NO_NATIVE */
    bool with_nodes;
};

static uint64_t word_at(const struct scanner *scanner, hs_addr address)
{
    uint64_t word = 0;
    return hs_read_u64(&scanner->found->target->memory, address, &word) ? word : 0;
}

static bool is_end_of(const struct hs_native_block *block, hs_addr address)
{
    uint64_t size = block->size;
    return block->start + size - address < HS_MAX(MOST_PADDING, size / 4);
}

/* Rust's hash table keeps only a pointer to its control bytes, which end the block, and their count less one.
 */
static bool is_swiss_table(const struct hs_native_block *block, hs_addr word, uint64_t mask)
{
    return mask && mask < block->size && !(mask & (mask + 1)) &&
           is_end_of(block, word + mask + 1 + HASH_GROUP_BYTES);
}

/* Some blocks end with their header, which then points back to their start. SQLite's pages do. */
static bool is_trailer(const struct scanner *scanner, const struct hs_native_block *block, hs_addr word)
{
    return word_at(scanner, word) - block->start <= SHORT_HEADER ||
           word_at(scanner, word + WORD) - block->start <= SHORT_HEADER;
}

static enum hs_pointer_grade grade_interior(const struct scanner *scanner,
                                            const struct hs_native_block *block, hs_addr word, hs_addr next)
{
    uint64_t offset = word - block->start;
    uint64_t alignment = HS_MIN(word & -word, HS_GRANULE);
    if (word % WORD)
        return HS_POINTER_DOUBTFUL;
    if (offset <= SHORT_HEADER)
        return HS_POINTER_HEADER;
    if (is_swiss_table(block, word, next) ||
        (block->size > LARGEST_STRUCT && is_trailer(scanner, block, word)))
        return HS_POINTER_START;
    return offset <= LONGEST_HEADER + alignment || block->size <= LARGEST_STRUCT ? HS_POINTER_INTERIOR
                                                                                 : HS_POINTER_DOUBTFUL;
}

static bool is_link(const struct scanner *scanner, const struct hs_native_block *to, hs_addr at)
{
    const struct hs_native_block *from =
        scanner->block == HS_NO_NATIVE ? NULL : &scanner->found->blocks->list.items[scanner->block];
    /*
     * The next node starts with a link too, and so with no vtable. glibc hands out a slightly larger chunk
     * where the rest would be too small to keep.
     */
    return from && at == from->start && !to->may_have_vtable &&
           (from->size == to->size || (to->size > LARGEST_STRUCT &&
                                       (uint64_t)from->size - to->size + SHORT_HEADER <= 2 * SHORT_HEADER));
}

/* Rust's Vec is a capacity, a pointer and a length. Other structs look the same, so the rest is still
 * followed. */
static void note_rust_vector(struct scanner *scanner, uint32_t index, hs_addr at, uint64_t length)
{
    const struct hs_native_block *block = &scanner->found->blocks->list.items[index];
    uint64_t capacity =
        length && length < block->size / WORD && block->size < LARGE_BLOCK ? word_at(scanner, at - WORD) : 0;
    uint64_t element = capacity > length && capacity >= SMALLEST_RUST_CAPACITY
                           ? hs_align_down(block->size / capacity, WORD)
                           : 0;
    if (element && is_end_of(block, block->start + capacity * element))
        hs_vec_push(&scanner->found->vectors,
                    (struct hs_vector_use){index, (uint32_t)(length * element), HS_POINTER_HEADER});
}

/* Takes in a word that points into a block. Gives how many of the following words are no pointers. */
static inline unsigned add_pointer(struct scanner *scanner, uint32_t index, hs_addr at,
                                   const hs_addr words[3])
{
    const struct hs_native_block *block = &scanner->found->blocks->list.items[index];
    if (index == scanner->block)
        return 0;
    if (words[0] != block->start) {
        /* glibc's free lists leave pointers to the next chunk's header, which overlaps this block's end. */
        if (!block->overhead || words[0] + WORD != hs_native_block_range(block).end)
            hs_vec_push(&scanner->found->list,
                        (struct hs_pointer){index, grade_interior(scanner, block, words[0], words[1])});
        return 0;
    }
    hs_vec_push(&scanner->found->list,
                (struct hs_pointer){index, is_link(scanner, block, at) ? HS_POINTER_LINK : HS_POINTER_START});
    bool is_vector =
        words[0] <= words[1] && words[1] <= words[2] && words[0] < words[2] && is_end_of(block, words[2]);
    if (is_vector && words[1] < words[2] && block->size < LARGE_BLOCK)
        hs_vec_push(&scanner->found->vectors,
                    (struct hs_vector_use){index, (uint32_t)(words[1] - words[0]), HS_POINTER_DOUBTFUL});
    else if (!is_vector)
        note_rust_vector(scanner, index, at, words[1]);
    return is_vector ? 2 : 0;
}

/* Scans `size` bytes of one granule, which lie at `start`. */
static void scan_bytes(struct scanner *scanner, const uint8_t *bytes, hs_addr start, size_t size, hs_addr end)
{
    const struct hs_native_blocks *blocks = scanner->found->blocks;
    const struct hs_node_index *nodes = scanner->with_nodes ? scanner->found->graph->index : NULL;
    for (size_t offset = 0; offset + WORD <= size; offset += WORD) {
        hs_addr words[3] = {hs_word(bytes, offset)};
        if (words[0] - HS_MIB >= HS_ADDRESS_LIMIT - HS_MIB)
            continue;
        hs_addr at = start + offset;
        uint32_t index = hs_native_blocks_find(blocks, words[0]);
        bool is_own_buffer = words[0] == at + (hs_addr)2 * WORD;
        for (size_t next = 1;
             (index != HS_NO_NATIVE || is_own_buffer) && next < HS_COUNT(words) && at + next * WORD < end;
             next++)
            words[next] = offset + next * WORD < size ? hs_word(bytes, offset + next * WORD)
                                                      : word_at(scanner, at + next * WORD);
        /* A short std::string points to its own buffer, whose unused part is stale. */
        if (is_own_buffer && words[1] <= LONGEST_INLINE_STRING) {
            offset += (size_t)3 * WORD;
            continue;
        }
        hs_node node =
            index == HS_NO_NATIVE && nodes && words[0] % WORD == 0 ? hs_index_find(nodes, words[0]) : 0;
        if (index != HS_NO_NATIVE)
            offset += (size_t)add_pointer(scanner, index, at, words) * WORD;
        else if (node)
            hs_vec_push(&scanner->found->to_nodes, (struct hs_node_pointer){scanner->block, node});
    }
}

static struct hs_pointer_run scan_range(struct scanner *scanner, struct hs_range range)
{
    struct hs_target *target = scanner->found->target;
    size_t first = scanner->found->list.count;
    for (hs_addr at = hs_align_up(range.start, WORD);
         at < range.end && scanner->found->list.count < MOST_POINTERS;) {
        hs_addr stop = HS_MIN(range.end, hs_align_down(at, HS_GRANULE) + HS_GRANULE);
        const uint8_t *bytes = hs_memory_at(&target->memory, at);
        if (bytes)
            scan_bytes(scanner, bytes, at, stop - at, range.end);
        at = stop;
    }
    return (struct hs_pointer_run){(uint32_t)first, (uint32_t)(scanner->found->list.count - first)};
}

static bool sample_has_pointer(const struct scanner *scanner, hs_addr start)
{
    const struct hs_pointers *found = scanner->found;
    uint8_t scratch[SAMPLE_BYTES];
    const uint8_t *bytes = hs_peek(&found->target->memory, start, SAMPLE_BYTES, scratch);
    for (size_t offset = 0; bytes && offset < SAMPLE_BYTES; offset += WORD) {
        hs_addr word = hs_word(bytes, offset);
        if (word % WORD || word < HS_MIB || word >= HS_ADDRESS_LIMIT)
            continue;
        uint32_t index = hs_native_blocks_find(found->blocks, word);
        if (index == HS_NO_NATIVE ? hs_graph_find(found->graph, word) != HS_NO_NODE
                                  : word - found->blocks->list.items[index].start <= LONGEST_HEADER)
            return true;
    }
    return false;
}

/* Large blocks are mostly pixels and numbers. A header or a link to the next block lies at one end. */
static void scan_large_block(struct scanner *scanner, struct hs_range range)
{
    const hs_ranges *copied = &scanner->found->target->copied;
    uint64_t step = hs_align_down(hs_range_size(range) / SAMPLES, WORD);
    bool has_pointers = false;
    for (uint64_t sample = 0; sample < SAMPLES && !has_pointers; sample++)
        has_pointers = sample_has_pointer(scanner, range.start + sample * step + SAMPLE_BYTES);
    if (!has_pointers) {
        scan_range(scanner, (struct hs_range){range.start, range.start + SAMPLE_BYTES});
        scan_range(scanner, (struct hs_range){range.end - SAMPLE_BYTES, range.end});
        return;
    }
    /* A block can reserve terabytes that were never touched. */
    for (size_t piece = hs_range_search(copied->items, copied->count, sizeof(*copied->items), 0, range.start);
         piece < copied->count && copied->items[piece].start < range.end; piece++)
        scan_range(scanner, hs_range_common(range, copied->items[piece]));
}

static struct hs_pointer_run scan_block(struct scanner *scanner, uint32_t index)
{
    const struct hs_native_block *block = &scanner->found->blocks->list.items[index];
    size_t first = scanner->found->list.count;
    scanner->block = index;
    if (block->size < LARGE_BLOCK)
        return scan_range(scanner, hs_native_block_range(block));
    scan_large_block(scanner, hs_native_block_range(block));
    return (struct hs_pointer_run){(uint32_t)first, (uint32_t)(scanner->found->list.count - first)};
}

static struct hs_pointers empty_like(const struct hs_pointers *pointers)
{
    return (struct hs_pointers){
        .target = pointers->target, .graph = pointers->graph, .blocks = pointers->blocks};
}

struct block_scan {
    struct hs_pointers *pointers;
    struct hs_pointers *found; /* one for each task */
};

static void scan_some_blocks(void *context, size_t task, size_t worker)
{
    (void)worker;
    struct block_scan *scan = context;
    struct hs_pointers found = empty_like(scan->pointers);
    struct scanner scanner = {.found = &found, .with_nodes = true};
    size_t end = HS_MIN((task + 1) * BLOCKS_PER_TASK, scan->pointers->blocks->list.count);
    for (size_t index = task * BLOCKS_PER_TASK; index < end; index++) {
        const struct hs_native_block *ahead =
            &scan->pointers->blocks->list.items[HS_MIN(index + PREFETCH_DISTANCE, end - 1)];
        hs_prefetch(hs_memory_loaded(&scan->pointers->target->memory, ahead->start),
                    HS_MIN((size_t)ahead->size + HS_CACHE_LINE / 2, 4 * HS_CACHE_LINE));
        scan->pointers->of_block[index] = scan_block(&scanner, (uint32_t)index);
    }
    scan->found[task] = found;
}

static void join_task(struct hs_pointers *pointers, struct hs_pointers *found, size_t task)
{
    size_t first = pointers->list.count;
    bool fits = first + found->list.count < MOST_POINTERS && hs_vec_append(&pointers->list, &found->list);
    size_t end = HS_MIN((task + 1) * BLOCKS_PER_TASK, pointers->blocks->list.count);
    for (struct hs_pointer_run *run = pointers->of_block + task * BLOCKS_PER_TASK;
         run < pointers->of_block + end; run++)
        *run = fits ? (struct hs_pointer_run){run->first + (uint32_t)first, run->count}
                    : (struct hs_pointer_run){0};
    hs_vec_append(&pointers->to_nodes, &found->to_nodes);
    hs_vec_append(&pointers->vectors, &found->vectors);
    hs_pointers_deinit(found);
}

/* Pointers are listed in the order of their addresses, so those of the elements come first. */
static void discount_spare_capacity(struct hs_pointers *pointers, struct scanner *scanner,
                                    struct hs_vector_use use)
{
    struct hs_pointer_run run = pointers->of_block[use.block];
    hs_addr start = pointers->blocks->list.items[use.block].start;
    if (!run.count || pointers->list.items[run.first + run.count - 1].grade == HS_POINTER_DOUBTFUL)
        return;
    scanner->found->list.count = scanner->found->vectors.count = 0;
    scanner->block = use.block;
    for (uint32_t index = scan_range(scanner, (struct hs_range){start, start + use.bytes}).count;
         index < run.count; index++)
        if (pointers->list.items[run.first + index].grade < use.rest)
            pointers->list.items[run.first + index].grade = use.rest;
}

bool hs_pointers_scan_blocks(struct hs_pointers *pointers)
{
    size_t tasks = (pointers->blocks->list.count + BLOCKS_PER_TASK - 1) / BLOCKS_PER_TASK;
    HS_AUTO_FREE struct hs_pointers *found = hs_alloc(tasks + 1, sizeof(*found));
    pointers->of_block = hs_alloc(pointers->blocks->list.count + 1, sizeof(*pointers->of_block));
    if (!found || !pointers->of_block)
        return false;
    hs_parallel(tasks, scan_some_blocks, &(struct block_scan){pointers, found});
    for (size_t task = 0; task < tasks; task++)
        join_task(pointers, &found[task], task);
    return true;
}

void hs_pointers_discount_spare_capacity(struct hs_pointers *pointers)
{
    HS_CLEANUP(hs_pointers_deinit) struct hs_pointers found = empty_like(pointers);
    struct scanner again = {.found = &found};
    hs_vec_each (use, &pointers->vectors)
        discount_spare_capacity(pointers, &again, *use);
}

struct hs_pointer_run hs_pointers_scan(struct hs_pointers *pointers, struct hs_range range, bool with_nodes)
{
    return scan_range(&(struct scanner){.found = pointers, .block = HS_NO_NATIVE, .with_nodes = with_nodes},
                      range);
}

void hs_pointers_deinit(struct hs_pointers *pointers)
{
    hs_vec_deinit(&pointers->list);
    hs_vec_deinit(&pointers->to_nodes);
    hs_vec_deinit(&pointers->vectors);
    hs_free(pointers->of_block);
    pointers->of_block = NULL;
}
