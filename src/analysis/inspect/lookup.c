#include "analysis/inspect/lookup.h"

#include <stdlib.h>

#include "base/similar.h"

enum {
    MOST_SILENT_STEPS = 16,
    MOST_SUGGESTIONS = 5,
    MOST_NAMES_COMPARED = 5000
};

struct suggestion {
    size_t distance;
    const char *path;
};

struct looking {
    const struct hs_heap *heap;
    const struct hs_places *places;
    struct hs_arena *arena;
    const char **paths; /* of each place */
    HS_VEC(struct suggestion) suggestions;
};

/* What follows `prefix` in `path`, if a step ends there; else NULL. */
static const char *after_steps(const char *path, const char *prefix)
{
    size_t length = strlen(prefix);
    return length && strncmp(path, prefix, length) == 0 && strchr(".[", path[length]) ? path + length : NULL;
}

static void suggest(struct looking *looking, const char *typed, const char *path, const char *compared)
{
    size_t distance = hs_edit_distance(typed, compared);
    if (distance <= 2 + strlen(typed) / 5 && distance < strlen(typed))
        hs_vec_push(&looking->suggestions,
                    (struct suggestion){distance, hs_arena_string(looking->arena, path)});
}

/* What follows [N] or [-N] in `rest`, if `edge` leads to that item of `node`, however it is spelled; else
 * NULL. */
static const char *after_index(const struct hs_heap *heap, hs_node node, uint32_t edge, const char *rest)
{
    hs_edge_label label = heap->graph.edge_labels.items[edge];
    if (*rest != '[' || hs_edge_spelling(label) != HS_EDGE_INDEX ||
        hs_heap_role(heap, node) != HS_ROLE_SEQUENCE)
        return NULL;
    char *end = NULL;
    int64_t typed = strtoll(rest + 1, &end, 10);
    int64_t index = (int64_t)hs_edge_value(label) - (typed < 0 ? hs_heap_length(heap, node) : 0);
    return end != rest + 1 && typed == index ? after_steps(end, "]") : NULL;
}

/* Takes the step that `*rest` starts with, through any silent ones before it. */
static bool take_step(struct looking *looking, struct hs_position *position, const char **rest,
                      const char *typed)
{
    const struct hs_heap *heap = looking->heap;
    HS_AUTO_TEXT struct hs_text path = {0};
    size_t taken = (size_t)(*rest - typed);
    size_t compared = 0;
    struct hs_position open[MOST_SILENT_STEPS] = {*position};
    hs_text_append_bytes(&path, typed, taken);
    for (size_t next = 0, opened = 1; next < opened && path.count >= taken; next++) {
        hs_graph_each_edge (edge, &heap->graph, open[next].node) {
            if (heap->graph.edge_labels.items[edge] & HS_EDGE_DROPPED)
                continue;
            hs_text_truncate(&path, taken);
            hs_step_spell(heap, open[next], edge, &path);
            const char *step = hs_text_string(&path) + taken;
            const char *after = after_steps(*rest, step);
            if (!after)
                after = after_index(heap, open[next].node, edge, *rest);
            if (after) {
                *position = hs_step_take(heap, open[next], edge);
                *rest = after;
                return true;
            }
            if (path.count == taken && opened < MOST_SILENT_STEPS &&
                hs_heap_content(heap, edge) != HS_NO_NODE)
                open[opened++] = hs_step_take(heap, open[next], edge);
            else if (compared++ < MOST_NAMES_COMPARED)
                suggest(looking, *rest, hs_text_string(&path), step);
        }
    }
    return false;
}

static bool follow(struct looking *looking, const char *typed, struct hs_lookup *found)
{
    const char *rest = NULL;
    for (uint32_t place = 0; place < looking->places->tree.count; place++) {
        const char *after = after_steps(typed, looking->paths[place]);
        if (after && (!rest || after > rest)) {
            rest = after;
            found->place = place;
        }
    }
    if (!rest)
        return false;
    /* A local that a closure shares is a cell, whose contents have the same path: they are what is meant. */
    for (uint32_t place = found->place + 1; place < looking->places->tree.count; place++)
        if (looking->places->tree.items[place].parent == found->place &&
            hs_heap_role(looking->heap, looking->places->tree.items[found->place].position.node) ==
                HS_ROLE_CELL)
            found->place = place;
    found->position = looking->places->tree.items[found->place].position;
    found->is_a_place = !*rest;
    found->path = hs_arena_string(looking->arena, typed);
    while (*rest)
        if (!take_step(looking, &found->position, &rest, typed))
            return false;
    return true;
}

/* "losses[3]" for "train().losses[3]". Gives how many paths end that way, and the last of them. */
static size_t complete(struct looking *looking, const char *typed, bool only_users, const char **full)
{
    size_t matches = 0;
    for (uint32_t place = 0; place < looking->places->tree.count; place++) {
        const char *path = looking->paths[place];
        if (only_users && !looking->places->tree.items[place].is_users)
            continue;
        for (const char *dot = strchr(path, '.'); dot; dot = strchr(dot + 1, '.')) {
            const char *rest = after_steps(typed, dot + 1);
            const char *whole = rest ? hs_arena_printf(looking->arena, "%s%s", path, rest) : NULL;
            bool is_new = whole;
            hs_vec_each (known, &looking->suggestions)
                is_new = is_new && (known->distance || strcmp(known->path, whole) != 0);
            if (is_new && hs_vec_push(&looking->suggestions, (struct suggestion){0, whole})) {
                *full = whole;
                matches++;
            }
        }
    }
    return matches;
}

static int compare_suggestions(const void *left, const void *right)
{
    const struct suggestion *a = left;
    const struct suggestion *b = right;
    return a->distance != b->distance ? HS_ORDER(a->distance, b->distance) : strcmp(a->path, b->path);
}

static struct hs_error *not_found(struct looking *looking, const char *typed, bool is_ambiguous)
{
    for (uint32_t place = 0; !is_ambiguous && place < looking->places->tree.count; place++) {
        const char *path = looking->paths[place];
        const char *dot = strrchr(path, '.');
        suggest(looking, typed, path, path);
        if (dot && looking->places->tree.items[place].is_users)
            suggest(looking, typed, path, dot + 1);
    }
    hs_vec_sort(&looking->suggestions, compare_suggestions);
    HS_AUTO_TEXT struct hs_text remedy = {0};
    size_t shown = 0;
    hs_vec_each (suggestion, &looking->suggestions) {
        bool is_repeat = shown && strcmp(suggestion->path, suggestion[-1].path) == 0;
        bool is_far = suggestion->distance > looking->suggestions.items[0].distance;
        if (!is_repeat && !is_far && shown++ < MOST_SUGGESTIONS)
            hs_text_printf(&remedy, "%s\n  %s", shown == 1 ? "Did you mean:" : "", suggestion->path);
    }
    if (!shown)
        hs_text_append(&remedy, "Give a path as the report prints it, in quotes; --top 0 lists them all.\n"
                                "Small numbers and strings have no path: they count under what holds them.");
    struct hs_error *error = is_ambiguous ? hs_error_new(HS_ERROR_NOT_FOUND, "several paths end in %s", typed)
                                          : hs_error_new(HS_ERROR_NOT_FOUND, "there is nothing at %s", typed);
    return hs_error_remedy(error, "%s", hs_text_string(&remedy));
}

static struct hs_error *look_up(struct looking *looking, const char *typed, struct hs_lookup *found)
{
    if (follow(looking, typed, found))
        return NULL;
    /* Reports spell keys in single quotes. */
    char *requoted = hs_arena_copy(looking->arena, typed, strlen(typed) + 1, 1);
    for (char *quote = requoted; quote && (quote = strchr(quote, '"'));)
        *quote = '\'';
    typed = requoted ? requoted : typed;
    if (follow(looking, typed, found))
        return NULL;
    const char *full = hs_arena_printf(looking->arena, "__main__.%s", typed);
    size_t suggested = looking->suggestions.count;
    if (follow(looking, full, found))
        return NULL;
    looking->suggestions.count = suggested;
    size_t matches = complete(looking, typed, true, &full);
    if (!matches)
        matches = complete(looking, typed, false, &full);
    if (matches == 1) {
        looking->suggestions.count = suggested;
        if (follow(looking, full, found))
            return NULL;
    }
    return not_found(looking, typed, matches > 1);
}

struct hs_error *hs_lookup_path(const struct hs_heap *heap, const struct hs_holders *holders,
                                const char *typed, struct hs_arena *arena, struct hs_lookup *found)
{
    const struct hs_places *places = &holders->places;
    HS_CLEANUP(hs_arena_deinit) struct hs_arena scratch = {0};
    struct looking looking = {.heap = heap, .places = places, .arena = &scratch};
    looking.paths = hs_arena_alloc(&scratch, places->tree.count, sizeof(const char *));
    if (!looking.paths)
        return hs_error_no_memory();
    for (uint32_t place = 0; place < places->tree.count; place++)
        looking.paths[place] = hs_place_path(heap, places, place, &scratch);
    struct hs_error *error = look_up(&looking, typed, found);
    if (!error)
        found->path = hs_arena_string(arena, found->path);
    hs_vec_deinit(&looking.suggestions);
    return error;
}

struct hs_error *hs_lookup_address(const struct hs_heap *heap, hs_addr address, hs_node *node)
{
    *node = hs_graph_find(&heap->graph, address);
    hs_vec_each (payload, &heap->graph.payloads)
        if (*node == HS_NO_NODE && address - payload->address < payload->size)
            *node = payload->owner;
    hs_vec_each (block, &heap->graph.blocks)
        if (*node == HS_NO_NODE && address - block->address < block->size)
            *node = block->owner;
    if (*node != HS_NO_NODE)
        return NULL;
    return hs_error_remedy(
        hs_error_new(HS_ERROR_NOT_FOUND, "no live object is at 0x%llx", (unsigned long long)address),
        "Give the address of a Python object, a TensorImpl or an autograd Node, or one inside a tensor's "
        "data.");
}
