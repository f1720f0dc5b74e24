/* Sorts a process's pages by what a snapshot must do about them. It reads none of them. All sets are ordered.
 */
#pragma once

#include "base/ranges.h"
#include "target/live/remote.h"
#include "target/target.h"

struct hs_pages {
    hs_ranges written;  /* the process's own content, in RAM or in swap, which no file holds */
    hs_ranges resident; /* in RAM */
    /* Resident, but before Linux 6.7 the kernel's page of zeros looks the same as one shared with a fork. */
    hs_ranges doubtful;
};

/* Where a snapshot may find something to copy. */
static inline bool hs_mapping_is_private(const struct hs_mapping *mapping)
{
    /* The address limit leaves out the kernel's own pages. */
    return (mapping->flags & (HS_MAPPING_READ | HS_MAPPING_SHARED | HS_MAPPING_DEVICE)) == HS_MAPPING_READ &&
           mapping->range.end <= HS_ADDRESS_LIMIT;
}

/* Appends the ranges of the mappings that `wanted` picks. */
void hs_mappings_select(const hs_mappings *mappings, bool (*wanted)(const struct hs_mapping *),
                        hs_ranges *ranges);
/* The mappings as hs_pages_add needs them. False if the process has gone. */
bool hs_pages_read_mappings(const struct hs_remote *remote, struct hs_arena *names, hs_mappings *mappings);
/*
 * Adds the pages in `where`. Without a pagemap, all that may be written counts as written, and nothing is
 * known to be resident. False if the process has gone.
 */
bool hs_pages_add(struct hs_pages *pages, const struct hs_remote *remote, const hs_mappings *mappings,
                  const hs_ranges *where);
void hs_pages_deinit(struct hs_pages *pages);
