/* Hash maps to 64-bit values, from 64-bit keys and from strings. A zeroed one is empty. Nothing is removed.
 */
#pragma once

#include "base/common.h"

struct hs_map {
    struct hs_map_entry {
        uint64_t key_plus_one; /* 0 marks a free entry, so UINT64_MAX cannot be a key */
        uint64_t value;
    } * entries;
    size_t count, capacity;
};

/* The key's value, or NULL. The pointer holds until the next insertion. */
uint64_t *hs_map_find(const struct hs_map *map, uint64_t key);
/* The key's value, added as 0 if it is new. NULL when out of memory. */
uint64_t *hs_map_insert(struct hs_map *map, uint64_t key);
bool hs_map_set(struct hs_map *map, uint64_t key, uint64_t value);
void hs_map_deinit(struct hs_map *map);

/* Its keys are borrowed, and must outlive it. */
struct hs_string_map {
    struct hs_map positions;
    struct hs_string_entry {
        const char *key;
        uint64_t value;
    } * items; /* in the order of insertion */
    size_t count, capacity;
};

uint64_t *hs_string_map_find(const struct hs_string_map *map, const char *key);
uint64_t *hs_string_map_insert(struct hs_string_map *map, const char *key);
void hs_string_map_deinit(struct hs_string_map *map);
