#include "analysis/inspect/lookup.h"

#include <stdlib.h>

#include "base/similar.h"

enum {
    MOST_SILENT_STEPS = 16,
    MOST_SUGGESTIONS = 5,
    MOST_TYPED_STEPS = 1000,
    MOST_TRIES = 100000, /* of steps that print alike, such as the members of a set */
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

    size_t tries;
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

static bool take_steps(struct resolver *resolver, struct hs_lookup *found, const char *rest);

/* Goes on from `to`. If the rest of the path cannot be followed from there, `found` stays as it was. */
static bool try_step(struct resolver *resolver, struct hs_lookup *found, struct hs_path_step step,
                     struct hs_position to, const char *rest)
{
    struct hs_lookup further = *found;
    further.position = to;
    further.path = hs_path_extend(resolver->arena, found->path, step);
    bool leads_on = resolver->tries++ < MOST_TRIES && further.path.count < MOST_TYPED_STEPS &&
                    take_steps(resolver, &further, rest);
    *found = leads_on ? further : *found;
    return leads_on;
}

/* A long chain is printed with .<1,234 steps> for its middle, which is a shortest route of that length. */
static bool skip_steps(struct resolver *resolver, struct hs_lookup *found, const char *rest)
{
    const struct hs_heap *heap = resolver->heap;
    size_t digits = hs_starts_with(rest, ".<") ? strspn(rest + 2, "0123456789,") : 0;
    const char *after = digits ? after_steps(rest + 2 + digits, " steps>") : NULL;
    uint64_t distance = 0;
    for (size_t index = 0; index < digits; index++)
        distance = rest[2 + index] == ',' ? distance : distance * 10 + (uint64_t)(rest[2 + index] - '0');
    HS_CLEANUP(hs_map_deinit) struct hs_map distances = {0};
    HS_AUTO_VEC hs_nodes queue = {0};
    if (!after || !hs_map_set(&distances, found->position.node, 0) ||
        !hs_vec_push(&queue, found->position.node))
        return false;
    struct hs_path_step step =
        hs_path_step_make(resolver->arena, HS_PATH_UNNAMED,
                          hs_arena_printf(resolver->arena, "%.*s steps", (int)digits, rest + 2));
    for (size_t next = 0; next < queue.count; next++) {
        hs_node node = queue.items[next];
        uint64_t reached = *hs_map_find(&distances, node);
        if (reached == distance && try_step(resolver, found, step, hs_position_at(node), after))
            return true;
        hs_graph_each_edge (edge, &heap->graph, node) {
            hs_node child = reached < distance ? hs_heap_content(heap, edge) : HS_NO_NODE;
            if (child != HS_NO_NODE && !hs_map_find(&resolver->places->place_of_split, child) &&
                !hs_map_find(&distances, child) && hs_map_set(&distances, child, reached + 1))
                hs_vec_push(&queue, child);
        }
    }
    return false;
}

/* Follows `rest` to its end, through any silent steps. Where several steps print alike, it tries each. */
static bool take_steps(struct resolver *resolver, struct hs_lookup *found, const char *rest)
{
    if (!*rest || skip_steps(resolver, found, rest))
        return true;
    const struct hs_heap *heap = resolver->heap;
    HS_AUTO_TEXT struct hs_text path = {0};
    size_t taken = strlen(found->typed) - strlen(rest);
    size_t compared = 0;
    struct hs_position open[MOST_SILENT_STEPS] = {found->position};
    hs_text_append_bytes(&path, found->typed, taken);
    for (size_t next = 0, opened = 1; next < opened && path.count >= taken; next++) {
        hs_graph_each_edge (edge, &heap->graph, open[next].node) {
            if (heap->graph.edge_labels.items[edge] & HS_EDGE_DROPPED)
                continue;
            hs_text_truncate(&path, taken);
            hs_step_spell(heap, open[next], edge, &path);
            const char *step = hs_text_string(&path) + taken;
            const char *after = after_steps(rest, step);
            after = after ? after : after_index(heap, open[next].node, edge, rest);
            /* Folded layers are printed as blocks[*], which stands here for the first that fits. */
            after = after || *step != '[' ? after : after_steps(rest, "[*]");
            if (after && try_step(resolver, found, hs_step_make(heap, open[next], edge, resolver->arena),
                                  hs_step_take(heap, open[next], edge), after))
                return true;
            if (path.count == taken && opened < MOST_SILENT_STEPS &&
                hs_heap_content(heap, edge) != HS_NO_NODE)
                open[opened++] = hs_step_take(heap, open[next], edge);
            else if (!after && compared++ < MOST_NAMES_COMPARED)
                suggest(resolver, rest, hs_text_string(&path), step);
        }
    }
    return false;
}

/* A pattern, or the nameless roots of one type, has many objects. A path may go on from any of them. */
static bool follow_from(struct resolver *resolver, uint32_t place, const char *typed, const char *rest,
                        struct hs_lookup *found)
{
    const struct hs_place *start = &resolver->places->tree.items[place];
    *found = (struct hs_lookup){start->position, place, !*rest, resolver->paths[place], typed};
    if (take_steps(resolver, found, rest))
        return true;
    hs_vec_each (binding, &resolver->places->bindings)
        if (start->name && binding->place == place &&
            try_step(resolver, found, (struct hs_path_step){HS_PATH_SILENT, "", ""},
                     hs_position_at(binding->node), rest))
            return true;
    return false;
}

/* Starts at the places whose paths are the longest beginning of `typed`. */
static bool follow(struct resolver *resolver, const char *typed, struct hs_lookup *found)
{
    const struct hs_place *tree = resolver->places->tree.items;
    HS_AUTO_VEC HS_VEC(uint32_t) starts = {0};
    const char *rest = NULL;
    for (uint32_t place = 0; place < resolver->places->tree.count; place++) {
        const char *after = after_path(typed, resolver->paths[place], 0);
        if (!after || (rest && after < rest))
            continue;
        /* A local that a closure shares is a cell, whose contents have the same path: they are what is meant.
         */
        if (after != rest ||
            (tree[place].edge != HS_NO_EDGE &&
             hs_heap_role(resolver->heap, tree[tree[place].parent].position.node) == HS_ROLE_CELL))
            starts.count = 0;
        rest = after;
        hs_vec_push(&starts, place);
    }
    hs_vec_each (place, &starts)
        if (follow_from(resolver, *place, typed, rest, found))
            return true;
    return false;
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

/* Earlier versions printed these two kinds of root under the names of their C++ classes. */
static const char *respell_cpp_root(struct hs_arena *arena, const char *typed)
{
    static const char *const names[][2] = {{"TensorImpl>", "Tensor"}, {"StorageImpl>", "UntypedStorage"}};
    const char *type = *typed == '<' ? strchr(typed, ' ') : NULL;
    for (size_t index = 0; type && index < HS_COUNT(names); index++) {
        const char *end = strchr(type, '>');
        size_t length = strlen(names[index][0]);
        if (end && (size_t)(end - type) >= length && hs_starts_with(end + 1 - length, names[index][0]))
            return hs_arena_printf(arena, "%.*s %s" HS_WITHOUT_OBJECT "%s", (int)(type - typed), typed,
                                   names[index][1], end);
    }
    return typed;
}

static struct hs_error *look_up(struct resolver *resolver, const char *typed, struct hs_lookup *found)
{
    if (follow(resolver, typed, found))
        return NULL;
    /* Reports spell keys in single quotes. */
    char *requoted = hs_arena_copy(resolver->arena, typed, strlen(typed) + 1, 1);
    for (char *quote = requoted; quote && (quote = strchr(quote, '"'));)
        *quote = '\'';
    typed = respell_cpp_root(resolver->arena, requoted ? requoted : typed);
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
    struct resolver resolver = {.heap = heap, .places = places, .arena = &scratch};
    resolver.paths = hs_arena_alloc(&scratch, places->tree.count, sizeof(struct hs_path));
    if (!resolver.paths)
        return hs_error_no_memory();
    for (uint32_t place = 0; place < places->tree.count; place++)
        resolver.paths[place] = hs_place_steps(heap, places, place, &scratch);
    struct hs_error *error = look_up(&resolver, typed, found);

    if (!error) {
        found->path = hs_path_copy(arena, found->path);
        found->typed = hs_arena_string(arena, found->typed);
    }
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
