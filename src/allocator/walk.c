/* Makes the list of blocks: runs every allocator's reader, and merges what they find. */
#include "allocator/spans/search.h"
#include "base/text.h"
#include "base/units.h"
#include "target/modules.h"

/* A paused thread may be in the middle of changing a slab or two. Less than this is not worth a warning. */
#define NOTABLE_LOSS HS_MIB

enum {
    LONGEST_NAME = 80
};

/* Allocators that use spans have no headers, and answer no question about one address without the list. */
static const struct hs_allocator_reader SPAN_ALLOCATOR = {.free_header_bytes = sizeof(hs_addr)};

/* The one binary that the heaps point into, or NULL if there is none or several. */
static const char *find_library(const struct hs_target *target, const struct hs_span_search *search)
{
    const struct hs_module *found = NULL;
    hs_vec_each (global, &search->globals) {
        const struct hs_module *module = hs_module_at(target, *global);
        if (module && found && module != found)
            return NULL;
        found = module ? module : found;
    }
    return found ? found->path : NULL;
}

/* Gives the heaps to an allocator that detection knew of by its symbols, or else to a new one. */
static struct hs_allocator *allocator_for(struct hs_allocators *allocators, const char *name,
                                          const char *library)
{
    hs_vec_each (known, allocators)
        if (!known->reader && known->name && strcmp(known->name, name) == 0 &&
            (!library || !known->library || strcmp(known->library, library) == 0))
            return known;
    allocators->items[allocators->count] = (struct hs_allocator){.name = name, .library = library};
    return &allocators->items[allocators->count++];
}

/* Where two allocators claim the same bytes, the block that starts first is kept. */
static void merge(struct hs_block_list *list, struct hs_block_list *other, size_t allocator)
{
    hs_vec_each (entry, &other->entries)
        *entry |= allocator << HS_ENTRY_ALLOCATOR_SHIFT;
    struct hs_block_list merged = {0};
    if (!list->entries.count) {
        merged.entries = other->entries;
        other->entries = list->entries;
    } else if (hs_vec_reserve(&merged.entries, list->entries.count + other->entries.count)) {
        const struct hs_block_list *sources[] = {list, other};
        for (size_t next[2] = {0}; next[0] < hs_block_count(list) || next[1] < hs_block_count(other);) {
            size_t side = next[0] == hs_block_count(list) ||
                          (next[1] < hs_block_count(other) &&
                           other->entries.items[next[1]] < list->entries.items[next[0]]);
            size_t block = next[side]++;
            if (hs_block_state(sources[side], block) != HS_BLOCK_GAP)
                hs_block_append_tagged(&merged, hs_block_range(sources[side], block),
                                       (uint16_t)sources[side]->entries.items[block]);
        }
        hs_vec_deinit(&list->entries);
    } else {
        return;
    }
    list->entries = merged.entries;
}

static void add_span_allocator(struct hs_block_list *list, struct hs_target *target,
                               struct hs_span_search *search)
{
    struct hs_block_list own = {0};
    uint64_t most_blocks = target->copied.count ? hs_target_most_items(target) : UINT32_MAX;
    hs_spans_list_blocks(search, most_blocks, &own);
    const char *name = search->reader->name;
    struct hs_allocator *allocator = allocator_for(&list->allocators, name, find_library(target, search));
    /* Its records alone do not show that its layout is a known one. */
    bool is_read = false;
    for (size_t block = 0; block < hs_block_count(&own) && !is_read; block++)
        is_read = hs_block_is_live(&own, block) || hs_block_is_free(&own, block);
    if (is_read || (!search->lost_bytes && allocator != list->allocators.items)) {
        allocator->reader = &SPAN_ALLOCATOR;
        bool are_caches_whole = !search->reader->mark_cached || search->reader->mark_cached(search, &own);
        list->is_partial |= search->lost_bytes || !are_caches_whole;
        if (search->lost_bytes >= NOTABLE_LOSS)
            hs_warn(list->warnings,
                    "%s of %s's heap could not be followed: it is corrupt, missing, of an unknown version, "
                    "or was being changed. What no object accounts for there is counted as unattributed.",
                    hs_bytes_label((int64_t)HS_MIN(search->lost_bytes, HS_ADDRESS_LIMIT)).text, name);
        else if (!are_caches_whole && !search->lost_bytes)
            hs_warn(
                list->warnings,
                "One of %s's caches could not be followed, so the figure for its free memory may be too low.",
                name);
        merge(list, &own, (size_t)(allocator - list->allocators.items));
    }
    hs_vec_deinit(&own.entries);
}

static void warn_of_unread(const struct hs_block_list *list, const struct hs_allocator *allocator,
                           bool is_malloc)
{
    if (is_malloc) {
        hs_warn(list->warnings,
                "The process uses %s%s. Its free memory, and blocks that belong to no tensor or Python "
                "object, are counted as unattributed.",
                allocator->name ? allocator->name : "a malloc that was not recognised",
                allocator->name ? ", in a version or build whose heap heapscope cannot walk" : "");
        return;
    }
    const char *library = allocator->library ? hs_base_name(allocator->library) : "A library";
    HS_AUTO_TEXT struct hs_text name = {0};
    hs_text_append_inert(&name, library, strlen(library), LONGEST_NAME);
    hs_warn(list->warnings,
            "%s has its own %s, in a version or build whose heap heapscope cannot walk. Its free memory, and "
            "blocks that belong to no tensor or Python object, are counted as unattributed.",
            hs_text_string(&name), allocator->name);
}

void hs_block_list_init(struct hs_block_list *list, struct hs_target *target, hs_warnings *warnings)
{
    *list = (struct hs_block_list){.allocators = *hs_allocators_of(target), .warnings = warnings};
    const struct hs_allocator *malloc = list->allocators.items;
    if (malloc->reader)
        malloc->reader->walk(malloc, target, list);
    struct hs_heap_view view = {&target->memory, &target->mappings, &target->copied};
    HS_CLEANUP(hs_span_searches_deinit) struct hs_span_searches searches;
    hs_span_searches_init(&searches, &view, malloc, list);
    hs_vec_each (search, &searches)
        if (search->spans.count || search->lost_bytes)
            add_span_allocator(list, target, search);
    hs_vec_each (allocator, &list->allocators)
        if (!allocator->reader) {
            list->is_partial = true;
            warn_of_unread(list, allocator, allocator == malloc);
        }
    hs_block_list_index(list);
}
