#include "python/fields.h"

/* The largest real struct, the interpreter's state, is under half of this size. */
#define LARGEST_STRUCT HS_MIB
enum {
    WIDEST_SHIFT = 32
};

struct resolver {
    const struct hs_layout *layout;
    const char *lacking, *lacking_member; /* the last thing that is required and was not found */
};

static struct hs_accessor require_field(struct resolver *resolver, const char *shape, const char *member)
{
    struct hs_accessor field = hs_accessor_named(resolver->layout, shape, member);
    if (!field.is_present)
        *resolver = (struct resolver){resolver->layout, shape, member};
    return field;
}

static uint64_t find_size(struct resolver *resolver, const char *name, bool is_required)
{
    const struct hs_shape *shape = hs_layout_shape(resolver->layout, name);
    uint64_t size = shape && shape->size <= LARGEST_STRUCT ? shape->size : 0;
    if (!size && is_required)
        *resolver = (struct resolver){resolver->layout, name, NULL};
    return size;
}

static uint64_t find_constant(struct resolver *resolver, const char *name, bool is_required)
{
    int64_t value = 0;
    if (!hs_layout_constant(resolver->layout, name, &value) && is_required)
        *resolver = (struct resolver){resolver->layout, name, NULL};
    return (uint64_t)value;
}

static bool fits_word(struct hs_accessor field, uint64_t size)
{
    return (uint64_t)field.offset + sizeof(hs_addr) <= size;
}

static bool has_coherent_header(const struct hs_py_fields *at)
{
    if (!at->is_free_threaded)
        return at->size.object == HS_PY_OBJECT_SIZE;
    return at->size.object == HS_PY_FREE_THREADED_OBJECT_SIZE &&
           fits_word(at->object_owner, at->size.object) && fits_word(at->object_lock, at->size.object) &&
           fits_word(at->object_gc_bits, at->size.object) &&
           fits_word(at->object_shared_references, at->size.object) &&
           at->constant.shared_shift < WIDEST_SHIFT;
}

/* A dump brings its own layout, so what the walker indexes with, shifts or divides by is checked here. */
static bool is_coherent(const struct hs_py_fields *at)
{
    bool has_str_entries = fits_word(at->str_entry_key, at->size.str_entry) &&
                           fits_word(at->str_entry_value, at->size.str_entry);
    return fits_word(at->object_references, at->size.object) && fits_word(at->object_type, at->size.object) &&
           has_coherent_header(at) && fits_word(at->entry_key, at->size.entry) &&
           fits_word(at->entry_value, at->size.entry) && (has_str_entries || !at->keys_kind.is_present) &&
           at->deque_block_items.size >= sizeof(hs_addr) && at->constant.digit_bits < WIDEST_SHIFT &&
           at->constant.int_tag_bits < WIDEST_SHIFT && at->constant.block_alignment;
}

#define REQUIRE_FIELD(name, shape, member) fields->name = require_field(&resolver, shape, member);
#define FIND_FIELD(name, shape, member) fields->name = hs_accessor_named(layout, shape, member);
#define FIND_SIZE(name, shape, is_required) fields->size.name = find_size(&resolver, shape, is_required);
#define FIND_CONSTANT(name, macro, is_required) \
    fields->constant.name = find_constant(&resolver, macro, is_required);

struct hs_error *hs_py_fields_resolve(const struct hs_layout *layout, struct hs_py_fields *fields)
{
    struct resolver resolver = {.layout = layout};
    HS_PY_REQUIRED_FIELDS(REQUIRE_FIELD)
    HS_PY_OPTIONAL_FIELDS(FIND_FIELD)
    HS_PY_SIZES(FIND_SIZE)
    HS_PY_CONSTANTS(FIND_CONSTANT)
    if (resolver.lacking)
        return hs_error_new(HS_ERROR_UNSUPPORTED, "the layout lacks %s%s%s", resolver.lacking,
                            resolver.lacking_member ? "." : "",
                            resolver.lacking_member ? resolver.lacking_member : "");
    fields->is_free_threaded = fields->object_shared_references.is_present;
    /* That build declares the collector's header, but puts none before an object. */
    if (fields->is_free_threaded)
        fields->size.gc_head = 0;
    return is_coherent(fields) ? NULL : hs_error_new(HS_ERROR_CORRUPT, "the layout contradicts itself");
}
