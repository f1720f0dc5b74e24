#include "target/rtti.h"

#include "target/modules.h"

enum {
    LONGEST_NAME = 512,
    DEEPEST_NESTING = 32,
    DECIMAL = 10,
    BASE_OFFSET_SHIFT = 8,
    BASE_IS_VIRTUAL = 1,
    MOST_BASES = 16,
};

/* These three are fixed by the C++ ABI. */
struct vtable_prefix {
    int64_t offset_to_top;
    hs_addr type;
};

struct type_info {
    hs_addr vtable, name;
};

struct base_info {
    hs_addr type;
    uint64_t offset_and_flags;
};

hs_addr hs_rtti_vtable_of_symbol(hs_addr symbol)
{
    return symbol + sizeof(struct vtable_prefix);
}

static bool may_have_vtables(const struct hs_target *target, const struct hs_module *module,
                             const struct hs_mapping *mapping)
{
    return module->is_executable || mapping == hs_vec_last(&target->mappings) ||
           (mapping[0].flags | mapping[1].flags) & HS_MAPPING_WRITE;
}

const struct hs_module *hs_rtti_home(const struct hs_target *target, hs_addr word)
{
    const struct hs_module *module = word % sizeof(word) ? NULL : hs_module_at(target, word);
    const struct hs_mapping *mapping = module ? hs_target_mapping_at(target, word) : NULL;
    return mapping && may_have_vtables(target, module, mapping) ? module : NULL;
}

struct hs_scan_filter *hs_rtti_filter(const struct hs_target *target)
{
    struct hs_scan_filter *filter = hs_alloc(1, sizeof(*filter));
    hs_vec_each (mapping, &target->mappings) {
        const struct hs_module *module = filter ? hs_module_at(target, mapping->range.start) : NULL;
        if (module && may_have_vtables(target, module, mapping))
            hs_scan_filter_add(filter, hs_range_common(mapping->range, module->range));
    }
    return filter;
}

hs_addr hs_rtti_type(struct hs_target *target, hs_addr vtable)
{
    struct vtable_prefix prefix;
    if (vtable % sizeof(hs_addr) || !hs_module_at(target, vtable) ||
        !hs_read(&target->memory, vtable - sizeof(prefix), &prefix, sizeof(prefix)))
        return 0;
    bool is_type = !prefix.offset_to_top && prefix.type % sizeof(hs_addr) == 0;
    return is_type && hs_module_at(target, prefix.type) ? prefix.type : 0;
}

static bool read_mangled(struct hs_target *target, hs_addr type, char mangled[LONGEST_NAME])
{
    struct type_info info;
    return hs_read(&target->memory, type, &info, sizeof(info)) && hs_module_at(target, info.vtable) &&
           hs_module_at(target, info.name) &&
           hs_read_string(&target->memory, info.name, mangled, LONGEST_NAME);
}

bool hs_rtti_append_name(struct hs_target *target, hs_addr type, struct hs_text *name)
{
    char mangled[LONGEST_NAME];
    return read_mangled(target, type, mangled) && hs_demangle_class(mangled, name);
}

static hs_addr first_of_many_bases(struct hs_memory *memory, hs_addr list)
{
    struct {
        uint32_t flags, count;
    } head;
    if (!hs_read(memory, list, &head, sizeof(head)))
        return 0;
    for (size_t index = 0; index < HS_MIN(head.count, MOST_BASES); index++) {
        struct base_info base;
        if (!hs_read(memory, list + sizeof(head) + index * sizeof(base), &base, sizeof(base)))
            return 0;
        if (!(base.offset_and_flags >> BASE_OFFSET_SHIFT) && !(base.offset_and_flags & BASE_IS_VIRTUAL))
            return base.type;
    }
    return 0;
}

hs_addr hs_rtti_primary_base(struct hs_target *target, hs_addr type)
{
    /* A type_info's own class tells what follows it. */
    char kind[LONGEST_NAME];
    hs_addr vtable = 0;
    if (!hs_read_u64(&target->memory, type, &vtable) ||
        !read_mangled(target, hs_rtti_type(target, vtable), kind))
        return 0;
    hs_addr rest = type + sizeof(struct type_info);
    if (strcmp(kind, "N10__cxxabiv121__vmi_class_type_infoE") == 0)
        return first_of_many_bases(&target->memory, rest);
    hs_addr base = 0;
    bool has_one = strcmp(kind, "N10__cxxabiv120__si_class_type_infoE") == 0;
    return has_one && hs_read_u64(&target->memory, rest, &base) ? base : 0;
}

/* Demangling is a single pass, with no table of substitutions: the input is untrusted. */
struct demangler {
    const char *next;
    struct hs_text *out;
    struct scope {
        bool is_arguments; /* between I and E; otherwise between N and E */
        bool has_part;
        unsigned stars; /* pointers to the argument that is being read */
    } scopes[DEEPEST_NESTING];
    size_t depth;
    bool is_after_std;
};

static bool is_digit(char character)
{
    return character >= '0' && character <= '9';
}

static void start_part(struct demangler *state)
{
    struct scope *scope = &state->scopes[state->depth];
    if (state->is_after_std)
        hs_text_append(state->out, "::");
    else if (scope->has_part)
        hs_text_append(state->out, scope->is_arguments ? ", " : "::");
    scope->has_part = true;
    state->is_after_std = false;
}

static void end_part(struct demangler *state)
{
    struct scope *scope = &state->scopes[state->depth];
    for (; scope->stars && *state->next != 'I'; scope->stars--)
        hs_text_append(state->out, "*");
}

static bool read_identifier(struct demangler *state)
{
    size_t length = 0;
    while (is_digit(*state->next) && length < LONGEST_NAME)
        length = length * DECIMAL + (size_t)(*state->next++ - '0');
    if (!length || strnlen(state->next, length) < length)
        return false;
    start_part(state);
    if (hs_starts_with(state->next, "_GLOBAL__N"))
        hs_text_append(state->out, "(anonymous namespace)");
    else
        hs_text_append_inert(state->out, state->next, length, LONGEST_NAME);
    state->next += length;
    end_part(state);
    return true;
}

static bool read_substitution(struct demangler *state)
{
    if (*state->next == 't') {
        state->next++;
        start_part(state);
        hs_text_append(state->out, "std");
        state->is_after_std = true;
        return true;
    }
    /* A substitution repeats an earlier namespace, which can be left out, or a whole type, which cannot. */
    state->next += strspn(state->next, "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ");
    if (*state->next != '_' || !state->depth || state->scopes[state->depth].is_arguments)
        return false;
    state->next++;
    return is_digit(*state->next);
}

static bool open_scope(struct demangler *state, bool is_arguments)
{
    if (state->depth + 1 == DEEPEST_NESTING)
        return false;
    if (is_arguments)
        hs_text_append(state->out, "<");
    else
        start_part(state);
    state->scopes[++state->depth] = (struct scope){.is_arguments = is_arguments};
    return true;
}

static bool close_scope(struct demangler *state)
{
    if (!state->depth)
        return false;
    if (state->scopes[state->depth--].is_arguments)
        hs_text_append(state->out, ">");
    end_part(state);
    return true;
}

static bool read_builtin(struct demangler *state, char code)
{
    static const char codes[] = "vbcijlmfd";
    static const char *const names[] = {"void", "bool",          "char",  "int",   "unsigned int",
                                        "long", "unsigned long", "float", "double"};
    const char *found = strchr(codes, code);
    if (!found || !state->scopes[state->depth].is_arguments)
        return false;
    start_part(state);
    hs_text_append(state->out, names[found - codes]);
    end_part(state);
    return true;
}

static bool read_token(struct demangler *state)
{
    if (is_digit(*state->next))
        return read_identifier(state);
    char code = *state->next++;
    switch (code) {
    case 'N':
    case 'I':
        return open_scope(state, code == 'I');
    case 'E':
        return close_scope(state);
    case 'S':
        return read_substitution(state);
    case 'P':
        state->scopes[state->depth].stars++;
        return state->depth;
    default:
        return read_builtin(state, code);
    }
}

bool hs_demangle_class(const char *mangled, struct hs_text *name)
{
    /* GCC marks with a star the names that are local to one file, and Z starts a class inside a function. */
    mangled += *mangled == '*';
    mangled += *mangled == 'Z';
    struct demangler state = {.next = mangled, .out = name};
    size_t start = name->count;
    bool understood = true;
    while (understood && *state.next)
        understood = read_token(&state);
    if (name->count == start || !state.scopes[0].has_part) {
        hs_text_truncate(name, start);
        return false;
    }
    if (!understood || state.depth)
        hs_text_append(name, "...");
    while (state.depth)
        close_scope(&state);
    return true;
}
