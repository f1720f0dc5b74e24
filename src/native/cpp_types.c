#include "native/cpp_types.h"

#include "target/modules.h"
#include "target/rtti.h"

enum {
    PREFETCH_DISTANCE = 16
};

static const char *plain_name(struct hs_cpp_types *types, const char *name, size_t length)
{
    static const char UNNAMED[] = "(anonymous namespace)::";
    const char *unnamed = memmem(name, length, UNNAMED, strlen(UNNAMED));
    size_t before = unnamed ? (size_t)(unnamed - name) : 0;
    size_t after = unnamed ? before + strlen(UNNAMED) : 0;
    return hs_arena_printf(types->names, "%.*s%.*s", (int)before, name, (int)(length - after), name + after);
}

static bool add_type(struct hs_cpp_types *types, const struct hs_module *module, hs_addr vtable)
{
    HS_AUTO_TEXT struct hs_text text = {0};
    hs_addr type_info = hs_rtti_type(types->target, vtable);
    if (!type_info || !hs_rtti_append_name(types->target, type_info, &text))
        return false;
    const char *name = hs_text_string(&text);
    const char *arguments = strchr(name, '<');
    bool is_control_block = arguments && hs_starts_with(name, "std::_Sp_counted_");
    name = is_control_block ? arguments + 1 : name;
    size_t length = strcspn(name, "<>,*.");
    bool is_standard = !length || hs_starts_with(name, "std::") || hs_starts_with(name, "__") ||
                       hs_starts_with(name, "void");
    return hs_vec_push(&types->list, (struct hs_cpp_type){plain_name(types, name, length), module,
                                                          is_standard, is_control_block});
}

uint32_t hs_cpp_type_at(struct hs_cpp_types *types, hs_addr address)
{
    hs_addr word = 0;
    if (!hs_read_u64(&types->target->memory, address, &word) || word % sizeof(word) || word < HS_GRANULE ||
        word >= HS_ADDRESS_LIMIT)
        return HS_NO_CPP_TYPE;
    uint64_t *known = hs_map_find(&types->by_vtable, word);
    const struct hs_module *module = known ? NULL : hs_rtti_home(types->target, word);
    if (module) {
        known = hs_map_insert(&types->by_vtable, word);
        if (known && add_type(types, module, word))
            *known = types->list.count;
    }
    return known && *known ? (uint32_t)*known - 1 : HS_NO_CPP_TYPE;
}

const char *hs_cpp_type_name_at(struct hs_cpp_types *types, hs_addr address)
{
    uint32_t type = hs_cpp_type_at(types, address);
    return type == HS_NO_CPP_TYPE ? "" : types->list.items[type].name;
}

bool hs_cpp_types_of_blocks(struct hs_cpp_types *types, const struct hs_native_blocks *blocks)
{
    types->of_block = hs_alloc(blocks->list.count + 1, sizeof(*types->of_block));
    for (size_t index = 0; types->of_block && index < blocks->list.count; index++) {
        const struct hs_native_block *block = &blocks->list.items[index];
        if (index + PREFETCH_DISTANCE < blocks->list.count && block[PREFETCH_DISTANCE].is_likely_typed)
            __builtin_prefetch(hs_memory_loaded(&types->target->memory, block[PREFETCH_DISTANCE].start));
        types->of_block[index] =
            block->is_likely_typed ? hs_cpp_type_at(types, block->start) : HS_NO_CPP_TYPE;
    }
    return types->of_block;
}

void hs_cpp_types_deinit(struct hs_cpp_types *types)
{
    hs_vec_deinit(&types->list);
    hs_map_deinit(&types->by_vtable);
    hs_free(types->of_block);
    types->of_block = NULL;
}
