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

struct resolver {
    const struct hs_heap *heap;
    const struct hs_places *places;
    struct hs_arena *arena;
    struct hs_path *paths; /* of each place */
    struct hs_arena *result_arena;
    HS_VEC(struct suggestion) suggestions;
};

/* What follows `prefix` in `path`, if a step ends there; else NULL. */
static const char *after_steps(const char *path, const char *prefix)
{
    size_t length = strlen(prefix);
    return length && strncmp(path, prefix, length) == 0 && strchr(".[", path[length]) ? path + length : NULL;
}

/* How a step is typed when a path is shortened to start with it; NULL if a path cannot start there. */
static const char *as_start(const struct hs_path_step *step)
{
    return step->kind == HS_PATH_CLOSURE ? step->name
           : step->kind == HS_PATH_KEY || step->kind == HS_PATH_INDEX
               ? NULL
               : step->text + (step->kind != HS_PATH_ROOT);
}

/* What follows in `typed` after the steps of `path` from `first` on; NULL if it does not start with those. */
static const char *after_path(const char *typed, struct hs_path path, size_t first)
{
    for (size_t index = first; typed && index < path.count; index++) {
        const char *text = index == first ? as_start(&path.items[index]) : path.items[index].text;
        typed = text ? after_steps(typed, text) : NULL;
    }
    return first < path.count ? typed : NULL;
}

static void suggest(struct resolver *resolver, const char *typed, const char *path, const char *compared)
{
    size_t distance = hs_edit_distance(typed, compared);
    if (distance <= 2 + strlen(typed) / 5 && distance < strlen(typed))
        hs_vec_push(&resolver->suggestions,
                    (struct suggestion){distance, hs_arena_string(resolver->arena, path)});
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
static bool take_step(struct resolver *resolver, struct hs_lookup *found, const char **rest,
                      const char *typed)
{
    const struct hs_heap *heap = resolver->heap;
    HS_AUTO_TEXT struct hs_text path = {0};
    size_t taken = (size_t)(*rest - typed);
    size_t compared = 0;
    struct hs_position open[MOST_SILENT_STEPS] = {found->position};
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
                found->position = hs_step_take(heap, open[next], edge);
                found->path = hs_path_extend(resolver->result_arena, found->path,
                                             hs_step_make(heap, open[next], edge, resolver->result_arena));
                *rest = after;
                return true;
            }
            if (path.count == taken && opened < MOST_SILENT_STEPS &&
                hs_heap_content(heap, edge) != HS_NO_NODE)
                open[opened++] = hs_step_take(heap, open[next], edge);
            else if (compared++ < MOST_NAMES_COMPARED)
                suggest(resolver, *rest, hs_text_string(&path), step);
        }
    }
    return false;
}

static bool follow(struct resolver *resolver, const char *typed, struct hs_lookup *found)
{
    const char *rest = NULL;
    for (uint32_t place = 0; place < resolver->places->tree.count; place++) {
        const char *after = after_path(typed, resolver->paths[place], 0);
        if (after && (!rest || after > rest)) {
            rest = after;
            found->place = place;
        }
    }
    if (!rest)
        return false;
    /* A local that a closure shares is a cell, whose contents have the same path: they are what is meant. */
    for (uint32_t place = found->place + 1; place < resolver->places->tree.count; place++)
        if (resolver->places->tree.items[place].parent == found->place &&
            hs_heap_role(resolver->heap, resolver->places->tree.items[found->place].position.node) ==
                HS_ROLE_CELL)
            found->place = place;
    found->position = resolver->places->tree.items[found->place].position;
    found->is_a_place = !*rest;
    found->path = hs_place_steps(resolver->heap, resolver->places, found->place, resolver->result_arena);
    found->typed = hs_arena_string(resolver->result_arena, typed);
    while (*rest)
        if (!take_step(resolver, found, &rest, typed))
            return false;
    return true;
}

/* "losses[3]" for "train().losses[3]". Gives how many paths end that way, and the last of them. */
static size_t complete(struct resolver *resolver, const char *typed, bool only_users, const char **full)
{
    size_t matches = 0;
    for (uint32_t place = 0; place < resolver->places->tree.count; place++) {
        struct hs_path path = resolver->paths[place];
        if (only_users && !resolver->places->tree.items[place].is_users)
            continue;
        for (size_t first = 1; first < path.count; first++) {
            const char *rest = after_path(typed, path, first);
            const char *whole =
                rest ? hs_arena_printf(resolver->arena, "%s%s", hs_path_print(resolver->arena, path), rest)
                     : NULL;
            bool is_new = whole;
            hs_vec_each (known, &resolver->suggestions)
                is_new = is_new && (known->distance || strcmp(known->path, whole) != 0);
            if (is_new && hs_vec_push(&resolver->suggestions, (struct suggestion){0, whole})) {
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

static struct hs_error *not_found(struct resolver *resolver, const char *typed, bool is_ambiguous)
{
    for (uint32_t place = 0; !is_ambiguous && place < resolver->places->tree.count; place++) {
        struct hs_path path = resolver->paths[place];
        const char *whole = hs_path_print(resolver->arena, path);
        suggest(resolver, typed, whole, whole);
        if (path.count > 1 && as_start(hs_vec_last(&path)) && resolver->places->tree.items[place].is_users)
            suggest(resolver, typed, whole, as_start(hs_vec_last(&path)));
    }
    hs_vec_sort(&resolver->suggestions, compare_suggestions);
    HS_AUTO_TEXT struct hs_text remedy = {0};
    size_t shown = 0;
    hs_vec_each (suggestion, &resolver->suggestions) {
        bool is_repeat = shown && strcmp(suggestion->path, suggestion[-1].path) == 0;
        bool is_far = suggestion->distance > resolver->suggestions.items[0].distance;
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

static struct hs_error *look_up(struct resolver *resolver, const char *typed, struct hs_lookup *found)
{
    if (follow(resolver, typed, found))
        return NULL;
    /* Reports spell keys in single quotes. */
    char *requoted = hs_arena_copy(resolver->arena, typed, strlen(typed) + 1, 1);
    for (char *quote = requoted; quote && (quote = strchr(quote, '"'));)
        *quote = '\'';
    typed = requoted ? requoted : typed;
    if (follow(resolver, typed, found))
        return NULL;
    const char *full = hs_arena_printf(resolver->arena, "__main__.%s", typed);
    size_t suggested = resolver->suggestions.count;
    if (follow(resolver, full, found))
        return NULL;
    resolver->suggestions.count = suggested;
    size_t matches = complete(resolver, typed, true, &full);
    if (!matches)
        matches = complete(resolver, typed, false, &full);
    if (matches == 1) {
        resolver->suggestions.count = suggested;
        if (follow(resolver, full, found))
            return NULL;
    }
    return not_found(resolver, typed, matches > 1);
}

struct hs_error *hs_lookup_path(const struct hs_heap *heap, const struct hs_holders *holders,
                                const char *typed, struct hs_arena *arena, struct hs_lookup *found)
{
    const struct hs_places *places = &holders->places;
    HS_CLEANUP(hs_arena_deinit) struct hs_arena scratch = {0};
    struct resolver resolver = {.heap = heap, .places = places, .arena = &scratch, .result_arena = arena};
    resolver.paths = hs_arena_alloc(&scratch, places->tree.count, sizeof(struct hs_path));
    if (!resolver.paths)
        return hs_error_no_memory();
    for (uint32_t place = 0; place < places->tree.count; place++)
        resolver.paths[place] = hs_place_steps(heap, places, place, &scratch);
    struct hs_error *error = look_up(&resolver, typed, found);

    hs_vec_deinit(&resolver.suggestions);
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
