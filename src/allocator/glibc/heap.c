#include "allocator/glibc/heap.h"

#include "allocator/anonymous.h"
#include "base/units.h"

enum {
    FENCEPOST_BYTES = 16,
    MOST_END_MARK_BYTES = 3 * FENCEPOST_BYTES,
    HUGE_PAGE_FLAG = 1, /* in a mapped chunk's offset, from 2.43 */
    SMALLEST_ALIGNED_DATA = 64,
    PREFETCH_DISTANCE = 2048,
};
/* A thread arena's heaps are aligned to their largest size: 64 MiB, or four huge pages. */
#define HEAP_ALIGNMENT HS_MIB
#define MOST_WASTED_STEPS (UINT64_C(1) << 24)

struct walk {
    struct hs_block_list *list;
    struct hs_memory *memory;
    hs_glibc_arenas arenas;
    hs_addresses binned; /* the chunks in the bins' lists, from which a walk that is lost can go on */
    bool is_binned_sorted;
    size_t binned_met;
    uint64_t lost_bytes, wasted_steps;
    hs_addr main_start; /* of the contiguous main heap, or 0 */
};

/* A stretch of one arena's chunks. */
struct segment {
    const struct hs_glibc_arena *arena;
    hs_addr end;
    uint64_t forbidden_flags;
};

enum ending {
    ENDED_AT_TOP,
    ENDED_AT_FENCE,
    ENDED_LOST
};

static bool is_linked(struct hs_memory *memory, hs_addr chunk)
{
    struct hs_chunk_links links;
    struct hs_chunk_links after;
    struct hs_chunk_links before;
    return hs_read_chunk_links(memory, chunk, &links) && hs_read_chunk_links(memory, links.forward, &after) &&
           hs_read_chunk_links(memory, links.back, &before) && after.back == chunk && before.forward == chunk;
}

/* Where the two fenceposts, or the end mark of a thread arena's heap, that start at `chunk` end; else 0. */
static hs_addr end_of_fence(struct walk *walk, const struct segment *segment, hs_addr chunk, uint64_t size)
{
    if (segment->arena != walk->arenas.items)
        return segment->end - chunk <= MOST_END_MARK_BYTES ? segment->end : 0;
    struct hs_chunk_header second;
    hs_addr end = chunk + (uint64_t)2 * FENCEPOST_BYTES;
    bool is_fence = size == FENCEPOST_BYTES && end <= segment->end &&
                    hs_read_chunk_header(walk->memory, chunk + FENCEPOST_BYTES, &second) &&
                    second.size_and_flags == (FENCEPOST_BYTES | HS_PREVIOUS_IN_USE);
    return is_fence ? end : 0;
}

static bool fits(const struct segment *segment, hs_addr chunk, struct hs_chunk_header header)
{
    uint64_t size = hs_chunk_size(header);
    return size % HS_MALLOC_ALIGNMENT == 0 && size <= segment->end - chunk &&
           !(header.size_and_flags & segment->forbidden_flags);
}

static void add_arena_chunk(struct walk *walk, hs_addr chunk, uint64_t size, struct hs_chunk_header next)
{
    enum hs_block_state state = HS_BLOCK_LIVE;
    if (!(next.size_and_flags & HS_PREVIOUS_IN_USE)) {
        bool is_sound = next.previous_size == size && is_linked(walk->memory, chunk);
        state = is_sound ? HS_BLOCK_FREE : HS_BLOCK_GAP;
        walk->binned_met += is_sound;
        walk->lost_bytes += is_sound ? 0 : size;
    }
    hs_block_append(walk->list, (struct hs_range){chunk, chunk + size}, state);
}

/* A chunk is added only if its size leads to a sound header. `at` is left where the walk ends. */
static enum ending walk_chunks(struct walk *walk, const struct segment *segment, hs_addr *at)
{
    struct hs_chunk_header header;
    if (*at >= segment->end || !hs_read_chunk_header(walk->memory, *at, &header) ||
        !fits(segment, *at, header))
        return ENDED_LOST;
    for (;;) {
        hs_addr chunk = *at;
        uint64_t size = hs_chunk_size(header);
        if (chunk == segment->arena->top || size < HS_SMALLEST_CHUNK) {
            bool is_top = chunk == segment->arena->top;
            hs_addr end = is_top ? chunk + size : end_of_fence(walk, segment, chunk, size);
            if (end <= chunk)
                return ENDED_LOST;
            hs_block_append(walk->list, (struct hs_range){chunk, end},
                            is_top ? HS_BLOCK_FREE_TOP : HS_BLOCK_METADATA);
            *at = end;
            return is_top ? ENDED_AT_TOP : ENDED_AT_FENCE;
        }
        hs_addr next = chunk + size;
        /* Each header's place depends on the last, so without this every step waits for memory. */
        __builtin_prefetch(hs_memory_loaded(walk->memory, next + PREFETCH_DISTANCE));
        if (next >= segment->end || !hs_read_chunk_header(walk->memory, next, &header) ||
            !fits(segment, next, header) ||
            (hs_chunk_size(header) < HS_SMALLEST_CHUNK &&
             !end_of_fence(walk, segment, next, hs_chunk_size(header))))
            return ENDED_LOST;
        add_arena_chunk(walk, chunk, size, header);
        *at = next;
    }
}

static int compare_addresses(const void *left, const void *right)
{
    return HS_ORDER(*(const hs_addr *)left, *(const hs_addr *)right);
}

/* The next chunk that malloc itself points to. Guessing would not do: stale headers look like real ones. */
static hs_addr next_known_chunk(struct walk *walk, const struct segment *segment, hs_addr after)
{
    if (!walk->is_binned_sorted)
        hs_vec_sort(&walk->binned, compare_addresses);
    walk->is_binned_sorted = true;
    size_t low = 0;
    for (size_t high = walk->binned.count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (walk->binned.items[middle] <= after)
            low = middle + 1;
        else
            high = middle;
    }
    hs_addr known = low < walk->binned.count ? HS_MIN(walk->binned.items[low], segment->end) : segment->end;
    hs_addr top = segment->arena->top;
    return top > after && top % HS_MALLOC_ALIGNMENT == 0 ? HS_MIN(known, top) : known;
}

/* Walks a segment that is known to start at `at`, and gives its end. */
static hs_addr walk_segment(struct walk *walk, const struct segment *segment, hs_addr at)
{
    while (at < segment->end) {
        enum ending ending = walk_chunks(walk, segment, &at);
        if (ending == ENDED_AT_TOP || at >= segment->end)
            break;
        /* Past a fence lies what someone else took with sbrk, and then malloc's heap goes on. */
        hs_addr known = next_known_chunk(walk, segment, ending == ENDED_LOST ? at : at - 1);
        walk->lost_bytes += known - at;
        at = known;
    }
    return at;
}

static struct segment main_segment(const struct walk *walk, hs_addr end)
{
    return (struct segment){walk->arenas.items, end, HS_IS_MAPPED | HS_NOT_MAIN_ARENA};
}

static bool is_first_chunk(struct hs_chunk_header header)
{
    return !header.previous_size && (header.size_and_flags & HS_CHUNK_FLAGS) == HS_PREVIOUS_IN_USE &&
           hs_chunk_size(header) >= HS_SMALLEST_CHUNK;
}

static hs_addr find_main_start(struct walk *walk, const struct hs_target *target)
{
    const struct hs_glibc_arena *arena = walk->arenas.items;
    struct hs_chunk_header header;
    if (arena->is_contiguous && hs_read_chunk_header(walk->memory, arena->top, &header)) {
        hs_addr start =
            hs_align_up(arena->top + hs_chunk_size(header) - arena->system_bytes, HS_MALLOC_ALIGNMENT);
        if (start <= arena->top && hs_read_chunk_header(walk->memory, start, &header) &&
            is_first_chunk(header))
            return start;
    }
    /* A fork, or madvise, splits the kernel's heap into several mappings. */
    hs_vec_each (mapping, &target->mappings)
        if (strcmp(mapping->name, "[heap]") == 0 && arena->is_contiguous)
            return hs_align_up(mapping->range.start, HS_MALLOC_ALIGNMENT);
    return 0;
}

/* If sbrk fails, the main arena goes on in unlisted mappings. One counts if its walk ends properly. */
static hs_addr try_main_segment(struct walk *walk, const struct hs_anonymous_pages *pages)
{
    struct walk before = *walk;
    size_t count = walk->list->entries.count;
    uint64_t end_mark = count ? *hs_vec_last(&walk->list->entries) : 0;
    struct segment segment = main_segment(walk, pages->run.end);
    hs_addr at = pages->page;
    if (walk_chunks(walk, &segment, &at) != ENDED_LOST)
        return at;
    before.wasted_steps += walk->list->entries.count - count;
    *walk = before;
    walk->list->entries.count = count;
    if (count)
        *hs_vec_last(&walk->list->entries) = end_mark;
    return 0;
}

static hs_addr try_thread_heap(struct walk *walk, const struct hs_anonymous_pages *pages)
{
    struct {
        hs_addr arena, previous;
        uint64_t size, writable_size;
    } info;
    hs_addr start = pages->page;
    if (start % HEAP_ALIGNMENT || !hs_read(walk->memory, start, &info, sizeof(info)) || !info.size ||
        info.size % HS_GRANULE || info.size > info.writable_size || info.size > pages->run.end - start)
        return 0;
    for (size_t index = 1; index < walk->arenas.count; index++) {
        const struct hs_glibc_arena *arena = &walk->arenas.items[index];
        if (arena->range.start != info.arena)
            continue;
        /* An arena follows the header of its first heap, which tells how long such a header is. */
        uint64_t header_bytes = info.arena % HS_GRANULE;
        hs_addr first =
            hs_align_up(info.arena == start + header_bytes ? arena->range.end : start + header_bytes,
                        HS_MALLOC_ALIGNMENT);
        struct segment segment = {arena, start + info.size, HS_IS_MAPPED};
        hs_block_append(walk->list, (struct hs_range){start, first}, HS_BLOCK_METADATA);
        return walk_segment(walk, &segment, first);
    }
    return 0;
}

/* The length of the mapping at `start`, if the header `offset` into it is that of a mapped chunk; else 0. */
static uint64_t mapped_length(struct hs_memory *memory, hs_addr start, uint64_t offset)
{
    struct hs_chunk_header header;
    if (!hs_read_chunk_header(memory, start + offset, &header) ||
        (header.previous_size & ~(uint64_t)HUGE_PAGE_FLAG) != offset ||
        (header.size_and_flags & (HS_IS_MAPPED | HS_PREVIOUS_IN_USE)) != HS_IS_MAPPED ||
        hs_chunk_size(header) >= HS_ADDRESS_LIMIT)
        return 0;
    /* From 2.43 the size leaves the header out. */
    uint64_t length = offset + hs_chunk_size(header);
    if (length % HS_GRANULE)
        length += HS_CHUNK_HEADER;
    return length % HS_GRANULE ? 0 : length;
}

static hs_addr try_mapped_chunk(struct walk *walk, const struct hs_anonymous_pages *pages)
{
    uint64_t length = mapped_length(walk->memory, pages->page, 0);
    if (!length)
        return 0;
    /* memalign writes a second header before the aligned data, and realloc updates only that one. */
    for (uint64_t data = SMALLEST_ALIGNED_DATA; data <= HS_GRANULE; data *= 2) {
        uint64_t aligned_length = mapped_length(walk->memory, pages->page, data - HS_CHUNK_HEADER);
        if (aligned_length) {
            length = aligned_length;
            break;
        }
    }
    if (length > pages->run.end - pages->page)
        return 0;
    hs_block_append(walk->list, (struct hs_range){pages->page, pages->page + length}, HS_BLOCK_LIVE_MAPPED);
    return pages->page + length;
}

/* Walks whatever of malloc's starts in this page, and gives its end; else 0. */
static hs_addr try_page(struct walk *walk, const struct hs_anonymous_pages *pages)
{
    if (walk->main_start && walk->main_start < pages->page + HS_GRANULE) {
        struct segment segment = main_segment(walk, pages->run.end);
        hs_addr start = HS_MAX(walk->main_start, pages->run.start);
        walk->main_start = 0;
        return walk_segment(walk, &segment, start);
    }
    hs_addr end = try_thread_heap(walk, pages);
    if (!end)
        end = try_mapped_chunk(walk, pages);
    struct hs_chunk_header header;
    if (!end && !walk->arenas.items->is_contiguous && walk->wasted_steps < MOST_WASTED_STEPS &&
        hs_read_chunk_header(walk->memory, pages->page, &header) && is_first_chunk(header))
        end = try_main_segment(walk, pages);
    return end;
}

/* A corrupt size can skip other chunks and still lead to a sound header. The bins reveal that. */
static void drop_oversized_chunks(struct walk *walk)
{
    size_t chunk = 0;
    hs_vec_each (address, &walk->binned) {
        chunk = hs_block_find(walk->list, *address, chunk);
        if (chunk == HS_NO_BLOCK)
            continue;
        struct hs_range range = hs_block_range(walk->list, chunk);
        if (range.start != *address || hs_block_state(walk->list, chunk) != HS_BLOCK_FREE) {
            hs_block_set_state(walk->list, chunk, HS_BLOCK_GAP);
            walk->lost_bytes += range.end - range.start;
        }
    }
}

static uint64_t bytes_in_arenas(const struct hs_block_list *list)
{
    uint64_t bytes = 0;
    for (size_t chunk = 0; chunk < hs_block_count(list); chunk++) {
        struct hs_range range = hs_block_range(list, chunk);
        enum hs_block_state state = hs_block_state(list, chunk);
        bytes += state == HS_BLOCK_GAP || state == HS_BLOCK_LIVE_MAPPED ? 0 : range.end - range.start;
    }
    return bytes;
}

static void warn_of_damage(const struct walk *walk, const struct hs_block_list *list, bool are_lists_whole)
{
    /* The arenas' own totals reveal a heap that was never found. Alignment may leave a little unwalked. */
    uint64_t system_bytes = hs_glibc_system_bytes(&walk->arenas);
    uint64_t walked = bytes_in_arenas(walk->list);
    uint64_t unseen = system_bytes > walked + HS_GRANULE ? system_bytes - walked : 0;
    uint64_t lost = HS_MIN(HS_MAX(walk->lost_bytes, unseen), HS_ADDRESS_LIMIT);
    walk->list->is_partial = lost || !are_lists_whole;
    if (lost)
        hs_warn(
            list->warnings,
            "%s of malloc's heap could not be followed: it is corrupt, missing, or was being changed. What "
            "no object accounts for there is counted as unattributed.",
            hs_bytes_label((int64_t)lost).text);
    else if (!are_lists_whole)
        hs_warn(list->warnings, "One of malloc's lists is corrupt or was being changed, so the figure for "
                                "its free memory may be too low.");
}

void hs_glibc_walk(const struct hs_allocator *allocator, struct hs_target *target, struct hs_block_list *list)
{
    struct walk walk = {.list = list, .memory = &target->memory};
    bool are_lists_whole = hs_glibc_read_arenas(walk.memory, allocator->root, &walk.arenas);
    if (!walk.arenas.count) {
        list->is_partial = true;
        hs_vec_deinit(&walk.arenas);
        return;
    }
    hs_vec_each (arena, &walk.arenas)
        hs_glibc_list_binned(walk.memory, arena, false, &walk.binned);
    walk.main_start = find_main_start(&walk, target);
    struct hs_anonymous_pages pages = {.mappings = &target->mappings, .present = &target->copied};
    for (hs_addr next = 0; hs_anonymous_seek(&pages, next);) {
        hs_addr end = try_page(&walk, &pages);
        next = HS_MAX(end, pages.page + HS_GRANULE);
    }
    if (walk.binned_met != walk.binned.count)
        drop_oversized_chunks(&walk);
    are_lists_whole &= hs_glibc_mark_cached(list, walk.memory, &walk.arenas);
    warn_of_damage(&walk, list, are_lists_whole);
    hs_vec_deinit(&walk.arenas);
    hs_vec_deinit(&walk.binned);
}
