#include "layout/dwarf/library.h"

#include <dwarf.h>
#include <string.h>

#include "base/text.h"

enum {
    MOST_SEARCH_STEPS = 4096
};

enum element_source {
    NO_ELEMENT,
    POINTEE,        /* what the data member points to */
    DATA_MEMBER,    /* the data member's own type */
    FIRST_ARGUMENT, /* of the template */
    TABLE_VALUE,    /* the second argument of the hash table inside */
};

/* A member is named alone, or as "OWNER:NAME" with the start of its class's name. */
static const struct rule {
    const char *prefix;
    enum hs_shape_kind kind;
    enum element_source element;
    const char *data, *state, *capacity;
} rules[] = {
    {"c10::intrusive_ptr<", HS_SHAPE_INTRUSIVE_PTR, POINTEE, "target_", NULL, NULL},
    {"c10::weak_intrusive_ptr<", HS_SHAPE_WEAK_PTR, POINTEE, "target_", "target_", NULL},
    {"std::shared_ptr<", HS_SHAPE_SHARED_PTR, POINTEE, "_M_ptr", "_M_pi", NULL},
    {"std::weak_ptr<", HS_SHAPE_WEAK_PTR, POINTEE, "_M_ptr", "_M_pi", NULL},
    /* A unique_ptr's tuple puts a deleter that has state before the pointer. */
    {"std::unique_ptr<", HS_SHAPE_UNIQUE_PTR, POINTEE, "_Head_base<0:_M_head_impl", NULL, NULL},
    {"std::vector<", HS_SHAPE_VECTOR, POINTEE, "_M_start", "_M_finish", "_M_end_of_storage"},
    {"c10::SmallVector<", HS_SHAPE_SMALL_VECTOR, FIRST_ARGUMENT, "BeginX", "Size", "Capacity"},
    {"std::optional<", HS_SHAPE_OPTIONAL, DATA_MEMBER, "_M_value", "_M_engaged", NULL},
    {"c10::optional<", HS_SHAPE_OPTIONAL, DATA_MEMBER, "value_", "init_", NULL},
    {"c10::MaybeOwned<", HS_SHAPE_MAYBE_OWNED, DATA_MEMBER, "own_", "isBorrowed_", NULL},
    {"std::unordered_", HS_SHAPE_NODE_LIST, TABLE_VALUE, "_M_before_begin", "_M_element_count", NULL},
    {"std::basic_string<", HS_SHAPE_STRING, NO_ELEMENT, "_M_p", NULL, NULL},
    {"std::__cxx11::basic_string<", HS_SHAPE_STRING, NO_ELEMENT, "_M_p", NULL, NULL},
    {"std::function<", HS_SHAPE_FUNCTION, NO_ELEMENT, "_M_functor", "_M_manager", NULL},
};

struct member {
    uint32_t offset;
    Dwarf_Die type; /* as declared */
};

struct search {
    struct hs_dwarf_index *index;
    const char *wanted;
    unsigned steps;
};

static bool is_wanted(const char *wanted, Dwarf_Die *owner, Dwarf_Die *member)
{
    const char *name = dwarf_diename(member);
    const char *colon = strchr(wanted, ':');
    if (!name || strcmp(name, colon ? colon + 1 : wanted) != 0)
        return false;
    const char *owner_name = dwarf_diename(owner);
    return !colon || (owner_name && strncmp(owner_name, wanted, (size_t)(colon - wanted)) == 0);
}

/* A type's own members are searched before nested ones, which may be an element's of the same template. */
// NOLINTNEXTLINE(misc-no-recursion): `depth` bounds it
static bool search_in(struct search *search, Dwarf_Die *type, unsigned depth, struct member *found)
{
    if (depth > HS_DIE_MOST_DEPTH || ++search->steps > MOST_SEARCH_STEPS)
        return false;
    hs_die_each_child(
        child, type) if (hs_die_member_offset(&child, &found->offset) &&
                         is_wanted(search->wanted, type, &child)) return hs_die_type(&child, &found->type);
    hs_die_each_child(child, type)
    {
        uint32_t offset;
        Dwarf_Die inner;
        if (hs_die_member_offset(&child, &offset) && hs_die_type(&child, &inner) &&
            hs_dwarf_resolve(search->index, &inner, NULL) && hs_die_is_struct(&inner) &&
            search_in(search, &inner, depth + 1, found)) {
            found->offset += offset;
            return true;
        }
    }
    return false;
}

/* Where the rule names no member, the search succeeds with offset 0. */
static bool find_member(struct hs_dwarf_index *index, Dwarf_Die *type, const char *wanted,
                        struct member *found)
{
    struct search search = {.index = index, .wanted = wanted};
    *found = (struct member){0};
    return !wanted || search_in(&search, type, 0, found);
}

static bool template_argument(Dwarf_Die *type, unsigned position, Dwarf_Die *argument)
{
    hs_die_each_child(child, type) if (dwarf_tag(&child) == DW_TAG_template_type_parameter &&
                                       position-- == 0) return hs_die_type(&child, argument);
    return false;
}

static bool find_element(struct hs_dwarf_index *index, const struct rule *rule, Dwarf_Die *type,
                         struct member *data, Dwarf_Die *element)
{
    struct member table;
    switch (rule->element) {
    case NO_ELEMENT:
        return true;
    case POINTEE:
        if (!hs_dwarf_resolve(index, &data->type, NULL) || dwarf_tag(&data->type) != DW_TAG_pointer_type)
            return false;
        if (!hs_die_type(&data->type, element))
            *element = (Dwarf_Die){0};
        return true;
    case DATA_MEMBER:
        *element = data->type;
        return true;
    case FIRST_ARGUMENT:
        return template_argument(type, 0, element);
    case TABLE_VALUE:
        return find_member(index, type, "_M_h", &table) && hs_dwarf_resolve(index, &table.type, NULL) &&
               template_argument(&table.type, 1, element);
    }
    return false;
}

/* In a hash node the value follows the next pointer, unless it asks for more alignment than that. */
static uint32_t node_value_offset(struct hs_dwarf_index *index, Dwarf_Die value)
{
    uint64_t alignment = 0;
    if (hs_dwarf_resolve(index, &value, NULL))
        hs_die_number(&value, DW_AT_alignment, &alignment);
    return (uint32_t)HS_MAX(alignment, sizeof(hs_addr));
}

static bool apply(struct hs_dwarf_index *index, const struct rule *rule, Dwarf_Die *type,
                  struct hs_shape *shape, Dwarf_Die *element)
{
    struct member data, state, capacity;
    *element = (Dwarf_Die){0};
    if (!find_member(index, type, rule->data, &data) || !find_member(index, type, rule->state, &state) ||
        !find_member(index, type, rule->capacity, &capacity) ||
        !find_element(index, rule, type, &data, element))
        return false;
    shape->kind = rule->kind;
    shape->data_offset = data.offset;
    shape->state_offset = state.offset;
    shape->capacity_offset =
        rule->kind == HS_SHAPE_NODE_LIST ? node_value_offset(index, *element) : capacity.offset;
    if (rule->kind == HS_SHAPE_SMALL_VECTOR && hs_dwarf_resolve(index, &state.type, NULL))
        shape->state_size = hs_die_size(&state.type);
    return true;
}

/* "std::vector<int>::iterator" starts as a vector does, but is none. */
static bool is_instance(const char *name, const char *prefix)
{
    if (!hs_starts_with(name, prefix))
        return false;
    int open = 0;
    for (; *name; name++) {
        open += *name == '<';
        if (*name == '>' && --open == 0)
            return !name[1];
    }
    return false;
}

bool hs_library_classify(struct hs_dwarf_index *index, Dwarf_Die *type, struct hs_shape *shape,
                         Dwarf_Die *element)
{
    for (size_t i = 0; i < HS_COUNT(rules); i++)
        if (is_instance(shape->name, rules[i].prefix))
            return apply(index, &rules[i], type, shape, element);
    return false;
}

bool hs_library_unwrap_atomic(Dwarf_Die *type, const char *name)
{
    return is_instance(name, "std::atomic<") && template_argument(type, 0, type);
}
