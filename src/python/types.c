#include "python/types.h"

#include "target/modules.h"

#define LARGEST_INSTANCE (64 * HS_MIB)
enum {
    MOST_BASES = 256,
    MOST_MEMBERS = 4096,
    MOST_SCANNED_BYTES = 8192,
};

/* One type on the way from `object` to the type that is being read. */
struct base {
    hs_addr type;
    char name[HS_PY_LONGEST_NAME]; /* raw */
    uint64_t start, end;           /* the bytes that it adds to an instance */
    bool is_written_in_c;
};

static bool is_type(struct hs_python *python, hs_addr type)
{
    const struct hs_py_fields *at = python->at;
    if (type % HS_PY_WORD || !hs_memory_at(python->cursor.memory, type))
        return false;
    /* Follow the metaclass's bases, not its type, since a class can be made an instance of itself. */
    hs_addr metaclass = hs_py_get(python, type, at->object_type);
    for (int depth = 0; metaclass != python->runtime->type_type; depth++) {
        if (depth == MOST_BASES ||
            !(hs_py_get(python, metaclass, at->type_flags) & at->constant.is_metaclass))
            return false;
        metaclass = hs_py_get(python, metaclass, at->type_base);
    }
    uint64_t size = hs_py_get(python, type, at->type_basic_size);
    /* Some compiled-in types are used without ever having been made ready. */
    uint8_t scratch[HS_PY_FREE_THREADED_OBJECT_SIZE];
    const uint8_t *header = hs_py_peek_header(python, type, scratch);
    uint32_t references = 0;
    return header && hs_py_read_count(at, header, &references) && size >= at->size.object &&
           size <= LARGEST_INSTANCE && hs_py_get(python, type, at->type_item_size) <= LARGEST_INSTANCE &&
           ((hs_py_get(python, type, at->type_flags) & at->constant.is_ready) ||
            hs_module_at(python->target, type));
}

static struct base read_base(struct hs_python *python, hs_addr type, uint64_t start)
{
    const struct hs_py_fields *at = python->at;
    struct base base = {.type = type, .start = start, .end = hs_py_get(python, type, at->type_basic_size)};
    hs_addr name = hs_py_get(python, type, at->type_name);
    if (!hs_read_string(python->cursor.memory, name, base.name, sizeof(base.name)))
        base.name[0] = '\0';
    /* Only a class statement makes tp_name point at the characters of __name__. */
    base.is_written_in_c = true;
    if (hs_py_get(python, type, at->type_flags) & at->constant.is_heap_type) {
        hs_addr str = hs_py_get(python, type, at->class_name);
        base.is_written_in_c = name != str + at->size.ascii && name != hs_py_get(python, str, at->str_utf8);
    }
    return base;
}

static const char *inert(struct hs_python *python, const char *raw)
{
    return hs_arena_inert(&python->types->arena, raw, strlen(raw), HS_PY_LONGEST_NAME);
}

static void add_member(struct hs_py_type *info, uint64_t offset, hs_edge_label label)
{
    if (offset % HS_PY_WORD || offset > info->basic_size - HS_PY_WORD || (int64_t)offset == info->dict_offset)
        return;
    hs_vec_each (member, &info->members)
        if (member->offset == offset)
            return;
    if (info->members.count < MOST_MEMBERS)
        hs_vec_push(&info->members, (struct hs_py_member){.offset = (uint32_t)offset, .label = label});
}

static void name_item(struct hs_py_type *info, uint64_t index, hs_edge_label label)
{
    while (index < MOST_MEMBERS && info->item_labels.count <= index)
        if (!hs_vec_push(&info->item_labels, 0))
            return;
    if (index < info->item_labels.count)
        info->item_labels.items[index] = label;
}

/* What tp_members declares: a class's __slots__, a C type's attributes, and a struct sequence's items. */
static void add_declared_members(struct hs_python *python, struct hs_py_type *info, const struct base *base)
{
    const struct hs_py_fields *at = python->at;
    hs_addr definition = hs_py_get(python, base->type, at->type_members);
    for (int count = 0; definition && count < MOST_MEMBERS; count++, definition += at->size.member) {
        char name[HS_PY_LONGEST_NAME];
        if (!hs_read_string(python->cursor.memory, hs_py_get(python, definition, at->member_name), name,
                            sizeof(name)))
            return;
        uint64_t kind = (uint64_t)hs_py_number(python, definition, at->member_kind);
        uint64_t offset = hs_py_get(python, definition, at->member_offset);
        if (kind != at->constant.member_object && kind != at->constant.member_required_object)
            continue;
        hs_edge_label label = hs_edge_field(inert(python, name));
        if (info->body == HS_PY_BODY_TUPLE && offset >= at->tuple_items.offset)
            name_item(info, (offset - at->tuple_items.offset) / HS_PY_WORD, label);
        else if (offset >= base->start &&
                 offset != hs_py_get(python, info->address, at->type_weak_list_offset))
            add_member(info, offset, label);
    }
}

static void add_scanned_members(struct hs_python *python, struct hs_py_type *info, const struct base *base)
{
    uint64_t weak_list = hs_py_get(python, info->address, python->at->type_weak_list_offset);
    uint64_t end = HS_MIN(base->end, MOST_SCANNED_BYTES);
    if (base->end > base->start)
        info->opaque = (struct hs_range){info->opaque.end ? info->opaque.start : base->start, base->end};
    for (uint64_t offset = hs_align_up(base->start, HS_PY_WORD); offset < end; offset += HS_PY_WORD)
        if (offset != weak_list)
            add_member(info, offset, hs_edge(HS_EDGE_MEMBER, 0) | HS_EDGE_GUESSED);
}

/* The row for exactly this C type, or NULL. */
static const struct hs_py_known_type *find_known_type(const struct hs_py_runtime *runtime, hs_addr type,
                                                      const char *name)
{
    const uint64_t *found = hs_map_find(&runtime->known_by_address, type);
    if (found)
        return &runtime->known_types[*found];
    for (size_t row = 0; row < runtime->known_type_count; row++)
        if (runtime->known_types[row].name && strcmp(runtime->known_types[row].name, name) == 0)
            return &runtime->known_types[row];
    return NULL;
}

static void apply_known_type(struct hs_python *python, struct hs_py_type *info,
                             const struct hs_py_known_type *known)
{
    info->body = known->body;
    info->role = known->role;
    info->visit = known->visit;
    info->unseen_references = known->unseen_references;
    for (const struct hs_py_known_member *member = known->members; member && member->member; member++) {
        struct hs_accessor field = hs_accessor_named(python->runtime->layout, known->shape, member->member);
        if (field.is_present)
            add_member(info, field.offset,
                       (member->spelling ? hs_edge_field(member->spelling) : 0) | member->flags);
    }
}

static bool apply_extension(struct hs_python *python, struct hs_py_type *info, const struct base *base)
{
    hs_vec_each (extension, &python->types->extensions) {
        if (extension->type_name ? strcmp(extension->type_name, base->name) == 0
                                 : extension->matches(extension->context, base->type, base->name)) {
            info->extension = *extension;
            info->role = extension->role;
            return true;
        }
    }
    return false;
}

static void apply_base(struct hs_python *python, struct hs_py_type *info, const struct base *base)
{
    if (!base->is_written_in_c) {
        add_declared_members(python, info, base);
        return;
    }
    if (apply_extension(python, info, base))
        return;
    const struct hs_py_known_type *known = find_known_type(python->runtime, base->type, base->name);
    if (known)
        apply_known_type(python, info, known);
    if (known && !known->is_scanned)
        return;
    size_t inherited = info->members.count;
    add_declared_members(python, info, base);
    for (size_t index = inherited; index < info->members.count; index++)
        info->members.items[index].may_borrow_class = true;
    /* What follows the header of a tuple, an int or a bytes is its items. */
    if (!info->item_size || info->body == HS_PY_BODY_PLAIN || info->body == HS_PY_BODY_CLASS)
        add_scanned_members(python, info, base);
    if (known && known->owns_no_blocks)
        info->opaque = (struct hs_range){0};
    if (base->end > base->start && info->body == HS_PY_BODY_PLAIN)
        info->scans_items = info->item_size == HS_PY_WORD && (info->flags & python->at->constant.has_gc);
}

static void apply_bases(struct hs_python *python, struct hs_py_type *info)
{
    hs_addr bases[MOST_BASES];
    size_t count = 0;
    for (hs_addr type = info->address; count < MOST_BASES && is_type(python, type);
         type = hs_py_get(python, type, python->at->type_base))
        bases[count++] = type;
    struct base base = {.end = python->at->size.object};
    while (count) {
        base = read_base(python, bases[--count], base.end);
        apply_base(python, info, &base);
    }
    const char *dot = base.is_written_in_c ? strrchr(base.name, '.') : NULL;
    info->name = inert(python, dot ? dot + 1 : base.name);
    info->is_written_in_c = base.is_written_in_c;
}

static uint8_t record_type_of(const struct hs_python *python, const struct hs_py_type *info)
{
    static const char *const symbols[] = {"PyTuple_Type", "PyList_Type", "PyDict_Type"};
    const uint64_t *row = hs_map_find(&python->runtime->known_by_address, info->address);
    for (size_t index = 0; row && info->visit && index < HS_COUNT(symbols); index++)
        if (strcmp(python->runtime->known_types[*row].symbol, symbols[index]) == 0)
            return (uint8_t)(index + 1);
    return 0;
}

static void describe(struct hs_python *python, struct hs_py_type *info)
{
    const struct hs_py_fields *at = python->at;
    info->flags = hs_py_get(python, info->address, at->type_flags);
    info->basic_size = (uint32_t)hs_py_get(python, info->address, at->type_basic_size);
    info->item_size = (uint32_t)hs_py_get(python, info->address, at->type_item_size);
    if (!(info->flags & at->constant.has_managed_dict))
        info->dict_offset = (int64_t)hs_py_get(python, info->address, at->type_dict_offset);
    if (info->flags & (at->constant.has_managed_dict | at->constant.has_managed_weak_list))
        info->header_size = (uint32_t)at->constant.preheader_size;
    if (info->flags & at->constant.has_gc)
        info->header_size += (uint32_t)at->size.gc_head;
    apply_bases(python, info);

    info->record_type = record_type_of(python, info);
    info->may_count_per_thread =
        at->class_unique_id.is_present &&
        (info->body == HS_PY_BODY_CLASS || info->body == HS_PY_BODY_CODE || info->body == HS_PY_BODY_DICT);
    bool has_dict = info->dict_offset || (info->flags & at->constant.has_managed_dict);
    if (info->role == HS_ROLE_OTHER && (has_dict || (!info->is_written_in_c && info->members.count)))
        info->role = HS_ROLE_INSTANCE;
    info->is_leaf = !has_dict && !info->members.count && !info->visit && !info->extension.visit &&
                    !(info->flags & (at->constant.has_gc | at->constant.is_heap_type));
}

static struct hs_py_type *read_type(struct hs_python *python, hs_addr type)
{
    struct hs_py_type_table *table = python->types;
    struct hs_py_type *info = hs_arena_alloc(&table->arena, 1, sizeof(*info));
    if (!info || !hs_vec_push(&table->types, info))
        return NULL;
    hs_map_set(&table->by_address, type, table->types.count - 1);
    info->address = type;
    describe(python, info);
    return info;
}

struct hs_py_type *hs_py_load_type(struct hs_python *python, hs_addr type)
{
    struct hs_py_type_table *table = python->types;
    struct hs_python probe = hs_py_new_cursor(python);
    if (!type || type >= HS_ADDRESS_LIMIT || !is_type(&probe, type))
        return NULL;
    pthread_mutex_lock(&table->lock);
    const uint64_t *place = hs_map_find(&table->by_address, type);
    struct hs_py_type *info = place ? table->types.items[*place] : read_type(&probe, type);
    pthread_mutex_unlock(&table->lock);
    if (info)
        *hs_py_recent_type(python, type) = info;
    return info;
}

void hs_py_forget_types(struct hs_python *python)
{
    struct hs_py_type_table *table = python->types;
    hs_vec_each (info, &table->types) {
        hs_vec_deinit(&(*info)->members);
        hs_vec_deinit(&(*info)->item_labels);
    }
    hs_vec_deinit(&table->types);
    hs_map_deinit(&table->by_address);
    memset((void *)python->cache->recent, 0, sizeof(python->cache->recent));
    python->cache->opcodes = NULL;
}
