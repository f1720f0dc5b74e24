#include "target/target.h"

#include "base/ranges.h"

static void destroy_state(const struct hs_target_operations *operations, void *state)
{
    if (operations && operations->destroy)
        operations->destroy(state);
}

struct hs_error *hs_target_create(enum hs_source source, const struct hs_target_operations *operations,
                                  hs_pager *pager, void *state, struct hs_target **target)
{
    *target = NULL;
    struct hs_target *created = hs_alloc(1, sizeof(*created));
    if (!created || !hs_memory_init(&created->memory, pager, state)) {
        hs_free(created);
        destroy_state(operations, state);
        return hs_error_no_memory();
    }
    created->memory.promised = &created->copied;
    created->source = source;
    created->operations = operations;
    created->state = state;
    created->page_size = HS_GRANULE;
    created->process = (struct hs_process){
        .pid = HS_UNKNOWN,
        .command = "",
        .rank = HS_UNKNOWN,
        .user_id = HS_UNKNOWN,
        .pause_seconds = -1,
        .rss = HS_UNKNOWN,
        .pss = HS_UNKNOWN,
        .uss = HS_UNKNOWN,
        .swap = HS_UNKNOWN,
        .memory_limit = HS_UNKNOWN,
        .memory_used = HS_UNKNOWN,
    };
    *target = created;
    return NULL;
}

void hs_target_destroy(struct hs_target *target)
{
    if (!target)
        return;
    destroy_state(target->operations, target->state);
    hs_memory_deinit(&target->memory);
    hs_vec_each (child, &target->children)
        hs_vec_deinit(&child->copied);
    hs_vec_deinit(&target->children);
    hs_vec_deinit(&target->mappings);
    hs_vec_deinit(&target->modules);
    hs_vec_deinit(&target->threads);
    hs_vec_deinit(&target->resident);
    hs_vec_deinit(&target->copied);
    hs_vec_deinit(&target->untouched);
    hs_vec_deinit(&target->open_files);
    hs_vec_deinit(&target->gpus);
    hs_vec_deinit(&target->attachments);
    hs_warnings_deinit(&target->warnings);
    hs_arena_deinit(&target->arena);
    hs_free(target);
}

const struct hs_mapping *hs_mapping_at(const hs_mappings *mappings, hs_addr address)
{
    size_t index = hs_vec_search_range(mappings, address);
    return index < mappings->count && mappings->items[index].range.start <= address ? &mappings->items[index]
                                                                                    : NULL;
}

const struct hs_mapping *hs_target_mapping_at(const struct hs_target *target, hs_addr address)
{
    return hs_mapping_at(&target->mappings, address);
}

bool hs_target_is_mapped(const struct hs_target *target, struct hs_range range)
{
    for (hs_addr next = range.start; next < range.end;) {
        const struct hs_mapping *mapping = hs_target_mapping_at(target, next);
        if (!mapping)
            return false;
        next = mapping->range.end;
    }
    return range.start <= range.end;
}

int hs_target_open_file(struct hs_target *target, const char *path)
{
    return target->operations && target->operations->open_file ? target->operations->open_file(target, path)
                                                               : -1;
}

uint64_t hs_target_most_items(const struct hs_target *target)
{
    return hs_ranges_size(&target->copied) / sizeof(hs_addr);
}

uint64_t hs_target_resident_in(const struct hs_target *target, struct hs_range range)
{
    return hs_ranges_overlap(&target->resident, range);
}

void hs_target_attach(struct hs_target *target, const char *name, const void *bytes, size_t size)
{
    struct hs_attachment attachment = {
        .name = hs_arena_string(&target->arena, name),
        .bytes = size ? hs_arena_copy(&target->arena, bytes, size, 1) : "",
        .size = size,
    };
    if (!attachment.bytes)
        return;
    struct hs_attachment *old = (struct hs_attachment *)hs_target_attachment(target, name);
    if (old)
        *old = attachment;
    else
        hs_vec_push(&target->attachments, attachment);
}

const struct hs_attachment *hs_target_attachment(const struct hs_target *target, const char *name)
{
    hs_vec_each (attachment, &target->attachments)
        if (strcmp(attachment->name, name) == 0)
            return attachment;
    return NULL;
}
