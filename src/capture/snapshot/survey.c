#include "capture/snapshot/survey.h"

#include "base/parallel.h"
#include "base/units.h"
#include "capture/snapshot/pages.h"

/* Reads start at one page after a leap, and double up to what stays in a core's cache. */
#define LARGEST_WINDOW (128 * HS_KIB)
/* A bytes or a str has the pointer to its type this near its block's header. */
#define OBJECT_HEADER_REACH UINT64_C(32)
#define LONGEST_BLIND_LEAP (8 * HS_MIB)

enum {
    WORD = sizeof(uint64_t)
};

enum round {
    ROUND_LEAP_FREELY,
    ROUND_LEAP_BY_HEADERS, /* a wrong leap may have passed over true headers */
    ROUND_READ_ALL,
    ROUND_COUNT,
};

struct worker {
    uint8_t *buffer;
    struct hs_owners owners;
    hs_ranges postponed; /* leapt over, and may yet hold owners */
    hs_ranges blocks;    /* leapt over by a header */
    hs_ranges headed;    /* those same blocks, each whole and apart */
    hs_ranges mistaken;  /* leapt over, and then found to hold objects */
};

struct search {
    const struct hs_survey *survey;
    enum round round;
    size_t overlap;
    const hs_ranges *pages; /* all that may be read */
    hs_ranges *blocks;      /* or NULL */
    hs_ranges unread;
    hs_ranges regions; /* adjacent writable mappings: a block never leaves one */
    struct worker workers[HS_MOST_WORKERS];
};

/* One worker's way through one region. */
struct cursor {
    const struct search *search;
    struct worker *worker;
    struct hs_range region;
    struct hs_range window; /* what `bytes` holds */
    uint8_t *bytes;
    hs_addr next;
    uint64_t step, blind_leap;
};

static uint64_t word_at(const struct cursor *cursor, hs_addr address)
{
    return hs_word(cursor->bytes, address - cursor->window.start);
}

/* Where the window's last pointer into a mapping with `flags` ends. Objects are full of pointers, and tensor
 * data has none. */
static hs_addr after_last_pointer(const struct cursor *cursor, unsigned flags)
{
    const hs_mappings *mappings = cursor->search->survey->mappings;
    hs_addr address = cursor->window.end;
    for (; address > cursor->window.start; address -= WORD) {
        uint64_t word = word_at(cursor, address - WORD);
        bool is_address =
            word % WORD == 0 && word >= mappings->items[0].range.start && word < HS_ADDRESS_LIMIT;
        const struct hs_mapping *mapping = is_address ? hs_mapping_at(mappings, word) : NULL;
        if (mapping && (mapping->flags & flags) == flags)
            break;
    }
    return address;
}

/* Reading a page that the process has not touched would make it resident. */
static bool read_beyond(const void *context, hs_addr address, void *out, size_t size)
{
    const struct search *search = context;
    return hs_ranges_overlap(search->pages, (struct hs_range){address, address + size}) == size &&
           hs_remote_read(search->survey->remote, address, out, size) == size;
}

static void leap(struct cursor *cursor, hs_addr to, bool must_return)
{
    if (must_return)
        hs_vec_push(&cursor->worker->postponed, (struct hs_range){cursor->next, to});
    cursor->next = to;
    cursor->step = cursor->search->survey->page_size;
}

static void consider_leap(struct cursor *cursor)
{
    uint64_t page_size = cursor->search->survey->page_size;
    hs_addr plain = after_last_pointer(cursor, 0);
    struct hs_search_window window = {cursor->window, cursor->bytes, cursor->region.end,
                                      page_size,      read_beyond,   cursor->search};
    struct hs_block_guess block = hs_allocators_guess_large_block(cursor->search->survey->kinds->allocators,
                                                                  &window, plain - OBJECT_HEADER_REACH);
    if (hs_range_size(block.range)) {
        /* The pages at its ends are copied first with the objects, as the check of its owner reads the
         * header. */
        hs_vec_push(
            &cursor->worker->blocks,
            hs_range_whole_pages((struct hs_range){block.range.start + 1, block.range.end - 1}, page_size));
        hs_vec_push(&cursor->worker->headed, block.range);
        leap(cursor, hs_align_down(block.range.end, page_size), !block.is_own_mapping);
        cursor->blind_leap = 0;
    } else if (plain > cursor->window.start) {
        cursor->blind_leap = 0;
    } else if (cursor->search->round == ROUND_LEAP_FREELY &&
               (cursor->blind_leap || cursor->step >= LARGEST_WINDOW)) {
        /* Other allocators have no headers. */
        cursor->blind_leap = HS_MIN(2 * HS_MAX(cursor->blind_leap, LARGEST_WINDOW), LONGEST_BLIND_LEAP);
        hs_addr to = HS_MIN(cursor->next + cursor->blind_leap, cursor->region.end);
        hs_vec_push(&cursor->worker->blocks, (struct hs_range){cursor->next, to});
        leap(cursor, to, true);
    }
}

static void read_window(struct cursor *cursor, hs_addr limit)
{
    const struct search *search = cursor->search;
    size_t carried =
        cursor->window.end == cursor->next ? HS_MIN(search->overlap, hs_range_size(cursor->window)) : 0;
    memmove(cursor->bytes - carried, cursor->bytes + hs_range_size(cursor->window) - carried, carried);
    size_t wanted = HS_MIN(cursor->step, limit - cursor->next);
    size_t size = hs_remote_read(search->survey->remote, cursor->next, cursor->bytes, wanted);
    hs_owners_scan(&cursor->worker->owners, search->survey->kinds, cursor->next - carried,
                   cursor->bytes - carried, carried + size);
    cursor->window = (struct hs_range){cursor->next, cursor->next + size};
    cursor->next += wanted;
    cursor->step = HS_MIN(2 * cursor->step, LARGEST_WINDOW);
    /* A float beside a zero can pass for a pointer into a low heap, but not for one to a type or a vtable. */
    if (search->blocks && search->round != ROUND_LEAP_FREELY &&
        after_last_pointer(cursor, HS_MAPPING_FILE) > cursor->window.start)
        hs_vec_push(&cursor->worker->mistaken, cursor->window);
    /* What has been unmapped meanwhile was most likely a payload. */
    if (size < wanted)
        hs_vec_push(&cursor->worker->blocks, (struct hs_range){cursor->window.end, cursor->next});
    else if (search->round != ROUND_READ_ALL)
        consider_leap(cursor);
}

static void search_region(void *context, size_t region, size_t worker)
{
    struct search *search = context;
    struct cursor cursor = {
        .search = search,
        .worker = &search->workers[worker],
        .region = search->regions.items[region],
        .next = search->regions.items[region].start,
        .step = search->survey->page_size,
    };
    if (!cursor.worker->buffer)
        cursor.worker->buffer = hs_alloc(search->overlap + HS_MAX(LARGEST_WINDOW, cursor.step), 1);
    if (!cursor.worker->buffer)
        return;
    cursor.bytes = cursor.worker->buffer + search->overlap;
    const hs_ranges *unread = &search->unread;
    double deadline = search->survey->deadline;
    while (deadline <= 0 || hs_monotonic_seconds() < deadline) {
        size_t index = hs_range_search(unread->items, unread->count, sizeof(*unread->items), 0, cursor.next);
        if (index == unread->count)
            return;
        cursor.next = HS_MAX(cursor.next, unread->items[index].start);
        if (cursor.next >= cursor.region.end)
            return;
        read_window(&cursor, HS_MIN(unread->items[index].end, cursor.region.end));
    }
}

static bool may_hold_owners(const struct hs_mapping *mapping)
{
    return hs_mapping_is_private(mapping) && mapping->flags & HS_MAPPING_WRITE;
}

static void run_round(struct search *search, struct hs_owners *owners)
{
    hs_parallel(search->regions.count, search_region, search);
    HS_AUTO_VEC hs_ranges postponed = {0};
    for (struct worker *worker = search->workers; worker < search->workers + HS_MOST_WORKERS; worker++) {
        hs_owners_merge(owners, &worker->owners, search->survey->kinds, search->survey->memory);
        hs_ranges_unite(&postponed, &worker->postponed);
        if (search->blocks) {
            /* A wrong leap may run on over what an earlier round has read. */
            hs_ranges_order(&worker->blocks);
            hs_ranges_intersect(&worker->blocks, &search->unread);
            hs_ranges_unite(search->blocks, &worker->blocks);
        }
        worker->postponed.count = worker->blocks.count = 0;
    }
    HS_AUTO_VEC hs_ranges claimed = {0};
    hs_payloads_seen(owners, search->survey->page_size, &claimed);
    hs_ranges_intersect(&search->unread, &postponed);
    hs_ranges_subtract(&search->unread, &claimed);
}

void hs_survey_run(const struct hs_survey *survey, const hs_ranges *pages, struct hs_owners *owners,
                   hs_ranges *blocks)
{
    struct search search = {
        .survey = survey, .overlap = hs_owners_overlap(survey->kinds), .pages = pages, .blocks = blocks};
    hs_ranges_unite(&search.unread, pages);
    hs_mappings_select(survey->mappings, may_hold_owners, &search.regions);
    for (; search.round < ROUND_COUNT && search.unread.count; search.round++)
        run_round(&search, owners);
    for (struct worker *worker = search.workers; worker < search.workers + HS_MOST_WORKERS; worker++) {
        hs_ranges_order(&worker->mistaken);
        if (blocks)
            hs_ranges_subtract(blocks, &worker->mistaken);
        hs_vec_each (block, &worker->headed)
            if (survey->headed_blocks)
                hs_vec_push(survey->headed_blocks, *block);
        hs_free(worker->buffer);
        hs_vec_deinit(&worker->headed);
        hs_vec_deinit(&worker->mistaken);
        hs_vec_deinit(&worker->postponed);
        hs_vec_deinit(&worker->blocks);
    }
    hs_vec_deinit(&search.unread);
    hs_vec_deinit(&search.regions);
}
