/* Assigns to parts what only a mapping explains: files, shared memory, libraries' data, and stacks. */
#include "analysis/breakdown/parts.h"
#include "base/ranges.h"
#include "target/modules.h"

enum {
    LONGEST_NAME = 80
};
#define LARGEST_STACK_GUARD (64 * HS_KIB)

static void add_named(struct hs_breakdown *breakdown, enum hs_part_kind part, const char *raw_name,
                      int64_t bytes)
{
    HS_AUTO_TEXT struct hs_text name = {0};
    hs_text_append_inert(&name, raw_name, strlen(raw_name), LONGEST_NAME);
    breakdown->parts[part].bytes += bytes;
    hs_breakdown_describe(breakdown, part, (struct hs_subtotal){hs_text_string(&name), 1, bytes});
}

/* The C library keeps the stacks of threads that have ended. Each still has its guard page below it. */
static bool is_stack(const struct hs_target *target, const hs_ranges *stack_pointers,
                     const struct hs_mapping *mapping)
{
    if (hs_ranges_overlap(stack_pointers, mapping->range) || strcmp(mapping->name, "[stack]") == 0)
        return true;
    const struct hs_mapping *guard = mapping > target->mappings.items ? mapping - 1 : NULL;
    struct hs_range bottom = {mapping->range.start, mapping->range.start + target->page_size};
    return guard && !guard->flags && guard->range.end == mapping->range.start &&
           hs_range_size(guard->range) <= LARGEST_STACK_GUARD && !hs_target_resident_in(target, bottom);
}

static void add_library(struct hs_breakdown *breakdown, const struct hs_mapping *mapping,
                        const struct hs_module *module, int64_t bytes)
{
    /* Relocation writes to pages that are made read-only afterwards. */
    bool is_written = mapping->flags & HS_MAPPING_WRITE || !(mapping->flags & HS_MAPPING_FILE);
    int64_t data = is_written ? bytes : HS_MIN(bytes, HS_MAX(mapping->anonymous_bytes, 0));
    add_named(breakdown, HS_PART_LIBRARY_DATA, hs_base_name(module->path), data);
    add_named(breakdown, HS_PART_FILES, hs_base_name(module->path), bytes - data);
}

static const char *shared_memory_name(const struct hs_mapping *mapping)
{
    if (hs_starts_with(mapping->name, "/dev/shm/torch_"))
        return "/dev/shm/torch_*";
    return *mapping->name ? mapping->name : "anonymous";
}

static void add_mapping(struct hs_breakdown *breakdown, const hs_ranges *stack_pointers,
                        const struct hs_mapping *mapping)
{
    const struct hs_module *module = hs_module_at(breakdown->target, mapping->range.start);
    bool is_file = mapping->flags & HS_MAPPING_FILE;
    /* Zeroed data may share its mapping with whatever was put next to it. */
    if (module && !is_file) {
        struct hs_range zeroed = {mapping->range.start, hs_align_up(module->range.end, HS_GRANULE)};
        add_library(
            breakdown, mapping, module,
            (int64_t)hs_unclaimed_take(&breakdown->unclaimed, hs_range_common(zeroed, mapping->range)));
    }
    int64_t bytes = (int64_t)hs_unclaimed_take(&breakdown->unclaimed, mapping->range);
    if (!bytes)
        return;
    if (module && is_file)
        add_library(breakdown, mapping, module, bytes);
    else if (hs_mapping_is_shared_memory(mapping) || mapping->flags & HS_MAPPING_DEVICE)
        add_named(breakdown, HS_PART_SHARED, shared_memory_name(mapping), bytes);
    else if (is_file)
        add_named(breakdown, HS_PART_FILES, hs_base_name(mapping->name), bytes);
    else if (is_stack(breakdown->target, stack_pointers, mapping))
        breakdown->parts[HS_PART_STACKS].bytes += bytes;
    else if (mapping->flags & HS_MAPPING_EXECUTE)
        breakdown->parts[HS_PART_GENERATED_CODE].bytes += bytes;
    else
        add_named(breakdown, HS_PART_UNATTRIBUTED, *mapping->name ? mapping->name : "anonymous mappings",
                  bytes);
}

void hs_breakdown_add_mappings(struct hs_breakdown *breakdown)
{
    HS_AUTO_VEC hs_ranges stack_pointers = {0};
    hs_vec_each (thread, &breakdown->target->threads)
        hs_vec_push(&stack_pointers, (struct hs_range){thread->stack_pointer, thread->stack_pointer + 1});
    hs_ranges_order(&stack_pointers);
    hs_vec_each (mapping, &breakdown->target->mappings)
        add_mapping(breakdown, &stack_pointers, mapping);
}
