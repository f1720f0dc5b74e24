#include "layout/dwarf/index.h"

#include <dwarf.h>

#include "base/text.h"

struct scan {
    struct hs_dwarf_index *index;
    struct hs_text name; /* qualified, of the entry that is being visited */
    void (*visit)(struct scan *scan, Dwarf_Die *die, int tag);
};

bool hs_die_type(Dwarf_Die *die, Dwarf_Die *type)
{
    Dwarf_Attribute attribute;
    return dwarf_formref_die(dwarf_attr_integrate(die, DW_AT_type, &attribute), type);
}

bool hs_die_number(Dwarf_Die *die, unsigned attribute, uint64_t *number)
{
    Dwarf_Attribute found;
    Dwarf_Word value;
    if (dwarf_formudata(dwarf_attr(die, attribute, &found), &value) != 0)
        return false;
    *number = value;
    return true;
}

static bool is_struct_tag(int tag)
{
    return tag == DW_TAG_structure_type || tag == DW_TAG_class_type || tag == DW_TAG_union_type;
}

static bool is_type_tag(int tag)
{
    return is_struct_tag(tag) || tag == DW_TAG_enumeration_type || tag == DW_TAG_typedef;
}

bool hs_die_is_struct(Dwarf_Die *die)
{
    return is_struct_tag(dwarf_tag(die));
}

uint32_t hs_die_size(Dwarf_Die *type)
{
    uint64_t size;
    return hs_die_number(type, DW_AT_byte_size, &size) && size <= INT32_MAX ? (uint32_t)size : 0;
}

bool hs_die_member_offset(Dwarf_Die *member, uint32_t *offset)
{
    int tag = dwarf_tag(member);
    if ((tag != DW_TAG_member && tag != DW_TAG_inheritance) || dwarf_hasattr(member, DW_AT_declaration) ||
        dwarf_hasattr(member, DW_AT_virtuality))
        return false;
    uint64_t location = 0;
    if (dwarf_hasattr(member, DW_AT_data_member_location) &&
        (!hs_die_number(member, DW_AT_data_member_location, &location) || location > INT32_MAX))
        return false;
    *offset = (uint32_t)location;
    return true;
}

/* A nested class that is defined outside its scope refers to its declaration inside. */
static bool declaration_of(Dwarf_Die *die, Dwarf_Die *declaration)
{
    Dwarf_Attribute attribute;
    return dwarf_formref_die(dwarf_attr(die, DW_AT_specification, &attribute), declaration);
}

static bool is_wanted_tag(int tag)
{
    return is_type_tag(tag) || tag == DW_TAG_namespace || tag == DW_TAG_enumerator;
}

static void append_name(struct hs_text *text, const char *name)
{
    size_t start = text->count;
    hs_text_append(text, name);
    for (size_t i = start; i < text->count; i++)
        if (text->items[i] < ' ' || text->items[i] > '~')
            text->items[i] = '?';
}

// NOLINTNEXTLINE(misc-no-recursion): `depth` bounds it
static void scan_scope(struct scan *scan, Dwarf_Die *scope, unsigned depth)
{
    size_t length = scan->name.count;
    hs_die_each_child(die, scope)
    {
        int tag = dwarf_tag(&die);
        bool is_variable = tag == DW_TAG_variable || tag == DW_TAG_member;
        if (!is_wanted_tag(tag) && !(is_variable && dwarf_hasattr(&die, DW_AT_const_value)))
            continue;
        const char *name = dwarf_diename(&die);
        if (!name && tag == DW_TAG_namespace)
            name = "(anonymous namespace)";
        if (name) {
            append_name(&scan->name, name);
            scan->visit(scan, &die, tag);
            if (tag == DW_TAG_enumeration_type && !dwarf_hasattr(&die, DW_AT_enum_class))
                hs_text_truncate(&scan->name, length);
            else
                hs_text_append(&scan->name, "::");
        }
        if ((name || tag == DW_TAG_enumeration_type) && depth < HS_DIE_MOST_DEPTH)
            scan_scope(scan, &die, depth + 1);
        hs_text_truncate(&scan->name, length);
    }
}

static void scan_unit(struct hs_dwarf_index *index, Dwarf_Die *unit,
                      void (*visit)(struct scan *, Dwarf_Die *, int))
{
    struct scan scan = {.index = index, .visit = visit};
    scan_scope(&scan, unit, 0);
    hs_text_deinit(&scan.name);
}

static void note_name(struct scan *scan, Dwarf_Die *die, int tag)
{
    if (is_type_tag(tag))
        hs_map_set(&scan->index->names, (uintptr_t)die->addr,
                   (uintptr_t)hs_arena_string(&scan->index->arena, hs_text_string(&scan->name)));
}

static void note_definition(struct scan *scan, Dwarf_Die *die, int tag)
{
    struct hs_dwarf_index *index = scan->index;
    bool is_type = is_type_tag(tag);
    uint64_t value = index->entries.count;
    if (is_type ? dwarf_hasattr(die, DW_AT_declaration) : !hs_die_number(die, DW_AT_const_value, &value))
        return;
    struct hs_string_map *map = is_type ? &index->types : &index->constants;
    const char *name = hs_text_string(&scan->name);
    Dwarf_Die declaration;
    if (is_type && declaration_of(die, &declaration))
        name = hs_dwarf_name(index, die);

    uint64_t *slot = hs_string_map_find(map, name);
    if (slot) {
        /* In C, "typedef struct x x" may come before the struct, which is what a declaration needs. */
        if (is_struct_tag(tag) && dwarf_tag(&index->entries.items[*slot]) == DW_TAG_typedef)
            index->entries.items[*slot] = *die;
    } else if (!is_type || hs_vec_push(&index->entries, *die)) {
        slot = hs_string_map_insert(map, hs_arena_string(&index->arena, name));
        if (slot)
            *slot = value;
    }
}

struct hs_error *hs_dwarf_index_add(struct hs_dwarf_index *index, Dwarf *dwarf,
                                    const struct hs_progress *progress)
{
    Dwarf_Die unit;
    for (Dwarf_CU *next = NULL; dwarf_get_units(dwarf, next, &next, NULL, NULL, &unit, NULL) == 0;) {
        HS_TRY(hs_progress_tick(progress, "reading debug symbols"));
        if (unit.addr)
            scan_unit(index, &unit, note_definition);
    }
    return NULL;
}

void hs_dwarf_index_deinit(struct hs_dwarf_index *index)
{
    hs_string_map_deinit(&index->types);
    hs_string_map_deinit(&index->constants);
    hs_vec_deinit(&index->entries);
    hs_map_deinit(&index->names);
    hs_map_deinit(&index->named_units);
    hs_arena_deinit(&index->arena);
}

const char *hs_dwarf_name(struct hs_dwarf_index *index, Dwarf_Die *type)
{
    Dwarf_Die declaration;
    if (declaration_of(type, &declaration))
        type = &declaration;
    Dwarf_Die unit;
    if (!dwarf_diecu(type, &unit, NULL, NULL))
        return "";
    if (!hs_map_find(&index->named_units, (uintptr_t)unit.addr) &&
        hs_map_set(&index->named_units, (uintptr_t)unit.addr, true))
        scan_unit(index, &unit, note_name);
    const uint64_t *name = hs_map_find(&index->names, (uintptr_t)type->addr);
    return name ? (const char *)(uintptr_t)*name : "";
}

static void complete(struct hs_dwarf_index *index, Dwarf_Die *type)
{
    Dwarf_Attribute signature;
    if (dwarf_attr(type, DW_AT_signature, &signature) && dwarf_formref_die(&signature, type))
        return;
    if (!dwarf_hasattr(type, DW_AT_declaration))
        return;
    const uint64_t *place = hs_string_map_find(&index->types, hs_dwarf_name(index, type));
    if (place && dwarf_tag(&index->entries.items[*place]) != DW_TAG_typedef)
        *type = index->entries.items[*place];
}

bool hs_dwarf_resolve(struct hs_dwarf_index *index, Dwarf_Die *type, const char **name)
{
    Dwarf_Die alias = {0};
    for (unsigned depth = 0; depth < HS_DIE_MOST_DEPTH; depth++) {
        int tag = dwarf_tag(type);
        if (tag == DW_TAG_typedef) {
            alias = *type;
        } else if (tag != DW_TAG_const_type && tag != DW_TAG_volatile_type && tag != DW_TAG_restrict_type &&
                   tag != DW_TAG_atomic_type) {
            complete(index, type);
            if (name)
                *name = is_type_tag(tag) ? hs_dwarf_name(index, type) : "";
            if (name && !**name && alias.addr && is_type_tag(tag))
                *name = hs_dwarf_name(index, &alias);
            return true;
        }
        if (!hs_die_type(type, type))
            break;
    }
    return false;
}
