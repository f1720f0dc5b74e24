#include "capture/dump_contents.h"

#include "base/map.h"
#include "base/ranges.h"
#include "capture/globals.h"
#include "capture/unrelated.h"
#include "native/native.h"
#include "native/scan/sources.h"
#include "target/modules.h"
#include "target/rtti.h"

/* How far past a pointer a reader may go: a long C++ type name, or a docstring's signature. */
#define CONSTANT_REACH HS_KIB
#define LARGEST_WHOLE_DATA HS_MIB
#define BYTES_PER_TICK (16 * HS_MIB)
#define FILTER_UNIT (64 * HS_KIB)
#define FILTER_BITS (UINT64_C(1) << 20)

struct selection {
    struct hs_target *target;
    hs_ranges unrelated; /* large libraries that use neither Python nor torch */
    hs_ranges constants; /* the binaries' read-only data */
    uint64_t *filter;    /* a bit for each unit of address, wrapping round; clear if no constant is there */
    struct hs_map wanted;
    struct hs_map vtables; /* the words that were tried as an unrelated library's vtable */
    hs_ranges relocated;   /* such a library's read-only pages that the process wrote */
    hs_ranges type_pages;  /* those that the names of its C++ types are read from */
};

static void selection_deinit(struct selection *self)
{
    hs_vec_deinit(&self->unrelated);
    hs_vec_deinit(&self->constants);
    hs_free(self->filter);
    hs_map_deinit(&self->wanted);
    hs_map_deinit(&self->vtables);
    hs_vec_deinit(&self->relocated);
    hs_vec_deinit(&self->type_pages);
}

static uint64_t filter_bit(hs_addr address)
{
    return address / FILTER_UNIT % FILTER_BITS;
}

/* Linkers that do not set code apart put the constants with it, in a binary's first mapping. */
static bool may_hold_constants(const struct hs_mapping *mapping)
{
    return !(mapping->flags & HS_MAPPING_EXECUTE) || mapping->file_offset == 0;
}

static void admit(struct selection *self, const hs_ranges *ranges)
{
    hs_vec_each (range, ranges)
        for (hs_addr at = hs_align_down(range->start, FILTER_UNIT); at < range->end; at += FILTER_UNIT)
            self->filter[filter_bit(at) / 64] |= UINT64_C(1) << filter_bit(at) % 64;
}

static void survey_binaries(struct selection *self, hs_ranges *pages)
{
    struct hs_target *target = self->target;
    const struct hs_module *interpreter = NULL;
    hs_target_symbol(target, "Py_GetVersion", &interpreter);
    hs_vec_each (module, &target->modules) {
        hs_module_symbol_ranges(target, module, pages);
        if (hs_module_is_unrelated(target, module))
            hs_ranges_append(&self->unrelated, module->range);
    }
    hs_vec_each (mapping, &target->mappings) {
        const struct hs_module *module = hs_module_at(target, mapping->range.start);
        if (!module || !(mapping->flags & HS_MAPPING_FILE) || !(mapping->flags & HS_MAPPING_READ))
            continue;
        if (!(mapping->flags & HS_MAPPING_WRITE) && hs_ranges_overlap(&self->unrelated, mapping->range))
            hs_ranges_append(&self->relocated, mapping->range);
        bool is_small_data =
            mapping->flags & HS_MAPPING_WRITE && hs_range_size(mapping->range) <= LARGEST_WHOLE_DATA;
        /* The interpreter's constants are also found by symbol, by search, and through other constants. */
        if (is_small_data || (module == interpreter && may_hold_constants(mapping)))
            hs_vec_push(pages, mapping->range);
        else if (may_hold_constants(mapping))
            hs_ranges_append(&self->constants, mapping->range);
    }
    hs_vec_each (range, pages)
        *range =
            (struct hs_range){hs_align_down(range->start, HS_GRANULE), hs_align_up(range->end, HS_GRANULE)};
    hs_ranges_order(pages);
    hs_ranges_subtract(&self->constants, pages);
    hs_ranges_subtract(&self->constants, &self->unrelated);
    hs_ranges_subtract(&self->constants, &target->copied);
    hs_ranges_intersect(&self->relocated, &target->copied);
    admit(self, &self->constants);
    admit(self, &self->relocated);
}

static void want_type_name(struct selection *self, hs_addr vtable)
{
    hs_addr type = hs_map_find(&self->vtables, vtable) ? 0 : hs_rtti_type(self->target, vtable);
    hs_addr name = 0;
    hs_map_set(&self->vtables, vtable, true);
    if (!type || !hs_read_u64(&self->target->memory, type + sizeof(hs_addr), &name) ||
        !hs_module_at(self->target, name))
        return;
    const struct hs_range read[] = {{vtable - 2 * sizeof(hs_addr), vtable},
                                    {type, type + 2 * sizeof(hs_addr)},
                                    {name, name + CONSTANT_REACH}};
    for (size_t index = 0; index < HS_COUNT(read); index++)
        for (hs_addr at = hs_align_down(read[index].start, HS_GRANULE); at < read[index].end;
             at += HS_GRANULE)
            if (hs_memory_at(&self->target->memory, at))
                hs_vec_push(&self->type_pages, (struct hs_range){at, at + HS_GRANULE});
}

static void mark_constant(struct selection *self, hs_addr address)
{
    if (hs_ranges_overlap(&self->constants, (struct hs_range){address, address + 1}))
        hs_map_set(&self->wanted, address / HS_GRANULE, true);
    else if (hs_ranges_overlap(&self->relocated, (struct hs_range){address, address + 1}))
        want_type_name(self, address);
}

static void mark_constants_in(struct selection *self, const uint8_t *granule)
{
    for (size_t offset = 0; offset < HS_GRANULE; offset += sizeof(hs_addr)) {
        hs_addr address = hs_word(granule, offset);
        uint64_t bit = filter_bit(address);
        if (HS_LIKELY(!(self->filter[bit / 64] >> bit % 64 & 1)) || address < HS_GRANULE ||
            address >= HS_ADDRESS_LIMIT)
            continue;
        mark_constant(self, address);
        if (address % HS_GRANULE + CONSTANT_REACH > HS_GRANULE)
            mark_constant(self, address + CONSTANT_REACH);
    }
}

/* Appends the granules of `candidates` that can be read, and notes the constants that they point to. */
static struct hs_error *take(struct selection *self, const hs_ranges *candidates,
                             const struct hs_progress *progress, hs_ranges *pages)
{
    uint64_t taken = 0;
    hs_vec_each (range, candidates) {
        for (hs_addr at = range->start; at < range->end; at += HS_GRANULE, taken += HS_GRANULE) {
            if (taken % BYTES_PER_TICK == 0)
                HS_TRY(hs_progress_tick(progress, "choosing the dump's pages"));
            const uint8_t *granule = hs_memory_at(&self->target->memory, at);
            if (!granule)
                continue;
            mark_constants_in(self, granule);
            hs_ranges_append(pages, (struct hs_range){at, at + HS_GRANULE});
        }
    }
    return NULL;
}

/* Adds the pages of the unrelated libraries' data that point into the heap. */
static void add_globals(struct selection *self, hs_ranges *pages)
{
    struct hs_target *target = self->target;
    HS_AUTO_VEC hs_ranges heap = {0};
    HS_AUTO_VEC hs_ranges data = {0};
    HS_AUTO_VEC hs_ranges needed = {0};
    hs_heap_ranges(target, &target->mappings, &heap);
    hs_ranges_unite(&data, &self->unrelated);
    hs_ranges_intersect(&data, &target->copied);
    hs_vec_each (range, &data) {
        for (hs_addr at = hs_align_down(range->start, HS_GRANULE); at < range->end; at += HS_GRANULE) {
            const uint8_t *granule = hs_memory_at(&target->memory, at);
            if (granule && hs_granule_points_into(granule, &heap))
                hs_ranges_append(&needed, (struct hs_range){at, at + HS_GRANULE});
        }
    }
    hs_ranges_unite(pages, &needed);
    hs_target_attach(target, HS_NOTE_ALL_GLOBALS, "1", 1);
}

static void note_unwritten(struct hs_target *target, const hs_ranges *pages)
{
    HS_AUTO_VEC hs_ranges unwritten = {0};
    hs_ranges_unite(&unwritten, pages);
    hs_ranges_subtract(&unwritten, &target->copied);
    if (unwritten.count)
        hs_target_attach(target, HS_NOTE_UNWRITTEN, unwritten.items,
                         unwritten.count * sizeof(*unwritten.items));
}

struct hs_error *hs_dump_contents(struct hs_target *target, const struct hs_progress *progress,
                                  hs_ranges *pages)
{
    HS_CLEANUP(selection_deinit)
    struct selection self = {.target = target, .filter = hs_alloc(FILTER_BITS / 64, sizeof(uint64_t))};
    if (!self.filter)
        return hs_error_no_memory();
    HS_AUTO_VEC hs_ranges candidates = {0};
    survey_binaries(&self, &candidates);
    HS_AUTO_VEC hs_ranges own = {0};
    hs_ranges_unite(&own, &target->copied);
    hs_ranges_subtract(&own, &self.unrelated);
    hs_ranges_unite(&candidates, &own);
    HS_TRY(take(&self, &candidates, progress, pages));

    /* Pages that were already read, such as to check a layout, will be read again from the dump. */
    HS_AUTO_VEC hs_ranges constants = {0};
    hs_vec_each (range, &self.constants)
        for (hs_addr at = range->start; at < range->end; at += HS_GRANULE)
            if (hs_memory_loaded(&target->memory, at) ||
                (hs_map_find(&self.wanted, at / HS_GRANULE) && hs_memory_at(&target->memory, at)))
                hs_ranges_append(&constants, (struct hs_range){at, at + HS_GRANULE});
    hs_ranges_unite(pages, &constants);
    hs_ranges_unite(pages, &self.type_pages);
    add_globals(&self, pages);
    note_unwritten(target, pages);
    return NULL;
}
