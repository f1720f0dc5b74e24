#include "base/map.h"

#include <string.h>

#include "base/hash.h"
#include "base/vec.h"

static struct hs_map_entry *probe(const struct hs_map *map, uint64_t key)
{
    size_t mask = map->capacity - 1;
    for (size_t index = hs_hash_u64(key) & mask;; index = (index + 1) & mask) {
        struct hs_map_entry *entry = &map->entries[index];
        if (!entry->key_plus_one || entry->key_plus_one == key + 1)
            return entry;
    }
}

static bool grow(struct hs_map *map)
{
    struct hs_map larger = {.count = map->count, .capacity = map->capacity ? map->capacity * 2 : 16};
    larger.entries = hs_alloc(larger.capacity, sizeof(*larger.entries));
    if (!larger.entries)
        return false;
    for (size_t index = 0; index < map->capacity; index++)
        if (map->entries[index].key_plus_one)
            *probe(&larger, map->entries[index].key_plus_one - 1) = map->entries[index];
    hs_free(map->entries);
    *map = larger;
    return true;
}

uint64_t *hs_map_find(const struct hs_map *map, uint64_t key)
{
    if (!map->count)
        return NULL;
    struct hs_map_entry *entry = probe(map, key);
    return entry->key_plus_one ? &entry->value : NULL;
}

uint64_t *hs_map_insert(struct hs_map *map, uint64_t key)
{
    if (key == UINT64_MAX || (map->count >= map->capacity / 2 && !grow(map)))
        return NULL;
    struct hs_map_entry *entry = probe(map, key);
    if (!entry->key_plus_one) {
        entry->key_plus_one = key + 1;
        map->count++;
    }
    return &entry->value;
}

bool hs_map_set(struct hs_map *map, uint64_t key, uint64_t value)
{
    uint64_t *slot = hs_map_insert(map, key);
    if (slot)
        *slot = value;
    return slot;
}

void hs_map_deinit(struct hs_map *map)
{
    hs_free(map->entries);
    *map = (struct hs_map){0};
}

/* Strings whose hashes collide take the following hash values. `hash` ends as the key's own or a free one. */
static uint64_t *find_string(const struct hs_string_map *map, const char *key, uint64_t *hash)
{
    for (*hash = hs_hash_string(key) >> 1;; ++*hash) {
        const uint64_t *position = hs_map_find(&map->positions, *hash);
        if (!position)
            return NULL;
        if (strcmp(map->items[*position].key, key) == 0)
            return &map->items[*position].value;
    }
}

uint64_t *hs_string_map_find(const struct hs_string_map *map, const char *key)
{
    uint64_t hash = 0;
    return find_string(map, key, &hash);
}

uint64_t *hs_string_map_insert(struct hs_string_map *map, const char *key)
{
    uint64_t hash = 0;
    uint64_t *value = find_string(map, key, &hash);
    if (value)
        return value;
    if (!hs_vec_reserve(map, map->count + 1) || !hs_map_set(&map->positions, hash, map->count))
        return NULL;
    map->items[map->count] = (struct hs_string_entry){.key = key};
    return &map->items[map->count++].value;
}

void hs_string_map_deinit(struct hs_string_map *map)
{
    hs_map_deinit(&map->positions);
    hs_vec_deinit(map);
}
