#include "allocator/anonymous.h"

/* The search gives up after 256 GiB of pages, since a corrupt core can claim a vast mapping. */
#define MOST_PAGES (UINT64_C(1) << 26)

static bool is_anonymous(const struct hs_mapping *mapping)
{
    return (mapping->flags & (HS_MAPPING_WRITE | HS_MAPPING_SHARED | HS_MAPPING_FILE | HS_MAPPING_DEVICE)) ==
               HS_MAPPING_WRITE &&
           mapping->range.end <= HS_ADDRESS_LIMIT;
}

static bool next_run(struct hs_anonymous_pages *pages)
{
    const struct hs_mapping *mappings = pages->mappings->items;
    size_t count = pages->mappings->count;
    size_t next = pages->next_mapping;
    while (next < count && !is_anonymous(&mappings[next]))
        next++;
    if (next == count)
        return false;
    pages->run = mappings[next++].range;
    while (next < count && is_anonymous(&mappings[next]) && mappings[next].range.start == pages->run.end)
        pages->run.end = mappings[next++].range.end;
    pages->next_mapping = next;
    return true;
}

static hs_addr first_present_from(struct hs_anonymous_pages *pages, hs_addr address)
{
    const hs_ranges *present = pages->present;
    if (!present->count)
        return address;
    while (pages->next_present < present->count && present->items[pages->next_present].end <= address)
        pages->next_present++;
    if (pages->next_present == present->count)
        return HS_ADDRESS_LIMIT;
    return HS_MAX(address, present->items[pages->next_present].start);
}

bool hs_anonymous_seek(struct hs_anonymous_pages *pages, hs_addr address)
{
    if (pages->visited++ >= MOST_PAGES)
        return false;
    do {
        address = first_present_from(pages, HS_MAX(address, pages->run.start));
        pages->page = hs_align_up(address, HS_GRANULE);
        if (pages->page < pages->run.end)
            return true;
    } while (next_run(pages));
    return false;
}
