#include "analysis/growth/matching.h"

#include <string.h>

/* The variables of one look that count in some row, by their keys. The values are indices plus one. */
struct index {
    struct hs_map by_path, by_object;
};

static void add_key(struct hs_map *map, uint64_t key, size_t variable)
{
    uint64_t *value = key ? hs_map_insert(map, key) : NULL;
    if (value && !*value)
        *value = variable + 1;
}

/* Only an object with a name that `older` lacks can have been renamed. An item that was moved into an
 * existing list is real growth of that list. */
static struct index index_newest(const struct hs_report *newest, const struct hs_report *older)
{
    struct index index = {0};
    HS_CLEANUP(hs_map_deinit) struct hs_map older_paths = {0};
    hs_vec_each (variable, &older->tracked)
        if (variable->row && variable->kind != HS_TRACKED_INNER)
            add_key(&older_paths, variable->path_key, 0);
    for (size_t position = 0; position < newest->tracked.count; position++) {
        const struct hs_tracked *variable = &newest->tracked.items[position];
        if (!variable->row || !variable->path_key || variable->kind == HS_TRACKED_INNER)
            continue;
        add_key(&index.by_path, variable->path_key, position);
        if (!hs_map_find(&older_paths, variable->path_key))
            add_key(&index.by_object, variable->object_key, position);
    }
    return index;
}

struct match {
    const struct hs_holder *row; /* of the newest look; NULL if the variable stays where it is */
    bool takes_children;         /* it was a namespace, and is now one row with everything below it */
};

static struct match match_variable(const struct hs_tracked *variable, const struct hs_tracked *same,
                                   const struct hs_report *older, const struct match *matches)
{
    if (same)
        return (struct match){same->row,
                              variable->kind == HS_TRACKED_NAMESPACE && same->kind != HS_TRACKED_NAMESPACE};
    bool follows_parent =
        variable->parent != UINT32_MAX && (matches[variable->parent].takes_children ||
                                           older->tracked.items[variable->parent].row == variable->row);
    return follows_parent ? matches[variable->parent] : (struct match){0};
}

void hs_match_look(struct hs_path_totals *totals, const struct hs_report *newest)
{
    const struct hs_report *older = totals->report;
    struct index index = index_newest(newest, older);
    HS_AUTO_FREE struct match *matches = hs_alloc(older->tracked.count, sizeof(*matches));
    for (size_t position = 0; matches && position < older->tracked.count; position++) {
        const struct hs_tracked *variable = &older->tracked.items[position];
        const uint64_t *found = hs_map_find(&index.by_path, variable->path_key);
        found = found ? found : hs_map_find(&index.by_object, variable->object_key);
        const struct hs_tracked *same = found && *found ? &newest->tracked.items[*found - 1] : NULL;
        matches[position] = match_variable(variable, same, older, matches);
        if (!matches[position].row || !variable->row)
            continue;
        hs_path_totals_add(totals, variable->row, &variable->usage, variable->tensors, -1);
        struct hs_path_total *total =
            hs_path_totals_add(totals, matches[position].row, &variable->usage, variable->tensors, 1);
        if (total && same && same->kind == HS_TRACKED_HOLDER && variable->kind == HS_TRACKED_HOLDER &&
            strcmp(variable->row->path, same->row->path) != 0)
            total->length = variable->row->length;
    }
    hs_map_deinit(&index.by_path);
    hs_map_deinit(&index.by_object);
}
