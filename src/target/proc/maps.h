/* A process's mappings, from /proc/PID/maps or smaps. */
#pragma once

#include "base/text.h"
#include "target/target.h"

/*
 * Replaces `mappings` by those in the text of either file; only smaps gives resident bytes. They come out
 * sorted and disjoint even if the process changed while the text was read. False when out of memory.
 */
bool hs_maps_parse(const char *bytes, size_t length, struct hs_arena *names, hs_mappings *mappings);
/* `file` is "maps", which is quick, or "smaps", which walks every page. False, with errno, on failure. */
bool hs_maps_read(int64_t pid, const char *file, struct hs_arena *names, hs_mappings *mappings);

/* The flags that follow from a mapping's name: HS_MAPPING_FILE and HS_MAPPING_DEVICE. */
unsigned hs_mapping_name_flags(const char *name);
/* Cuts off the " (deleted)" that the kernel adds to a path, and says whether there was one. */
bool hs_path_cut_deleted(char *path);

/* Whether a page of it that was never touched reads as zeros. */
static inline bool hs_mapping_is_anonymous(const struct hs_mapping *mapping)
{
    return !(mapping->flags & (HS_MAPPING_FILE | HS_MAPPING_SHARED | HS_MAPPING_DEVICE));
}

/* As opposed to a file on a disk. */
static inline bool hs_mapping_is_shared_memory(const struct hs_mapping *mapping)
{
    return mapping->flags & HS_MAPPING_SHARED &&
           (!(mapping->flags & HS_MAPPING_FILE) || hs_starts_with(mapping->name, "/dev/") ||
            hs_starts_with(mapping->name, "/anon_hugepage") || hs_starts_with(mapping->name, "/memfd:") ||
            hs_starts_with(mapping->name, "/SYSV"));
}
