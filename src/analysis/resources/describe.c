#include "analysis/resources/describe.h"

#include "analysis/holders/source.h"

enum {
    LONGEST_NAME = 80
};

static struct hs_holder *name_owner(const struct hs_heap *heap, const struct hs_places *places,
                                    uint32_t place, struct hs_arena *arena)
{
    struct hs_holder *owner = place == HS_NO_PLACE ? NULL : hs_arena_alloc(arena, 1, sizeof(*owner));
    if (!owner)
        return NULL;
    hs_holder_name(heap, places, place, arena, owner);
    struct hs_source_line source = hs_source_of(heap, places, place, arena);
    owner->location = source.location;
    owner->function = source.function;
    return owner;
}

static int compare_resources(const void *left, const void *right)
{
    const struct hs_resource *a = left;
    const struct hs_resource *b = right;
    if (a->kind != b->kind)
        return HS_ORDER(a->kind, b->kind);
    if (a->place != b->place)
        return HS_ORDER(a->place, b->place);
    return a->bytes != b->bytes ? HS_ORDER(b->bytes, a->bytes) : strcmp(a->name, b->name);
}

static int compare_rows(const void *left, const void *right)
{
    const struct hs_resource_row *a = left;
    const struct hs_resource_row *b = right;
    if (a->bytes != b->bytes)
        return HS_ORDER(b->bytes, a->bytes);
    return a->kind != b->kind ? HS_ORDER(a->kind, b->kind)
                              : strcmp(a->owner ? a->owner->path : "", b->owner ? b->owner->path : "");
}

void hs_resources_describe(const struct hs_heap *heap, const struct hs_holders *holders,
                           struct hs_report *report)
{
    struct hs_arena *arena = &report->arena;
    HS_AUTO_VEC HS_VEC(struct hs_resource) sorted = {0};
    HS_AUTO_VEC HS_VEC(struct hs_resource_row) rows = {0};
    hs_vec_each (resource, &heap->resources)
        hs_vec_push(&sorted, *resource);
    hs_vec_sort(&sorted, compare_resources);
    hs_vec_each (resource, &sorted) {
        bool is_new = resource == sorted.items || resource[-1].kind != resource->kind ||
                      resource[-1].place != resource->place;
        if (is_new &&
            !hs_vec_push(&rows, (struct hs_resource_row){
                                    .kind = resource->kind,
                                    .owner = name_owner(heap, &holders->places, resource->place, arena),
                                    .example = hs_arena_inert(arena, resource->name, strlen(resource->name),
                                                              LONGEST_NAME)}))
            return;
        hs_vec_last(&rows)->count++;
        hs_vec_last(&rows)->bytes += resource->bytes;
    }
    hs_vec_sort(&rows, compare_rows);
    hs_list_copy(arena, &report->resources, &rows);
    report->knows_open_files = heap->target->knows_open_files;
}
