#include "target/modules.h"

#include "base/ranges.h"
#include "base/text.h"
#include "target/image.h"

enum {
    MOST_BUILD_ID_BYTES = 64
};

/* An ELF file with only one mapping is plain data, since the loader makes several for a module. */
static bool is_loaded(const struct hs_target *target, const struct hs_mapping *first,
                      const struct hs_image *image)
{
    for (size_t index = 0; index < image->segment_count; index++) {
        const Elf64_Phdr *segment = &image->segments[index];
        if (segment->p_type != PT_LOAD || !(segment->p_flags & PF_W) || !segment->p_offset ||
            !segment->p_filesz)
            continue;
        const struct hs_mapping *data = hs_target_mapping_at(target, image->bias + segment->p_vaddr);
        return data && data != first && strcmp(data->name, first->name) == 0;
    }
    return true;
}

static const char *build_id_of(struct hs_target *target, const struct hs_image *image)
{
    uint8_t bytes[MOST_BUILD_ID_BYTES];
    size_t length = hs_image_build_id(image, bytes, sizeof(bytes));
    HS_AUTO_TEXT struct hs_text text = {0};
    hs_text_append_hex(&text, bytes, length);
    return length ? hs_arena_string(&target->arena, hs_text_string(&text)) : NULL;
}

static bool may_start_module(const struct hs_target *target, const struct hs_mapping *mapping)
{
    unsigned kind = mapping->flags & (HS_MAPPING_FILE | HS_MAPPING_SHARED | HS_MAPPING_DEVICE);
    return kind == HS_MAPPING_FILE && !mapping->file_offset &&
           (!target->modules.count || hs_vec_last(&target->modules)->range.end <= mapping->range.start);
}

struct hs_error *hs_modules_discover(struct hs_target *target)
{
    const char *executable = target->process.executable;
    target->modules.count = 0;
    hs_vec_each (mapping, &target->mappings) {
        struct hs_image image;
        if (!may_start_module(target, mapping) ||
            !hs_image_read(&image, &target->memory, mapping->range.start) ||
            !is_loaded(target, mapping, &image))
            continue;
        struct hs_module module = {
            .path = mapping->name,
            .range = image.range,
            .bias = image.bias,
            .build_id = build_id_of(target, &image),
            .is_executable = image.is_executable || (executable && strcmp(executable, mapping->name) == 0),
        };
        if (!hs_vec_push(&target->modules, module))
            return hs_error_no_memory();
    }
    return NULL;
}

const struct hs_module *hs_module_at(const struct hs_target *target, hs_addr address)
{
    size_t index = hs_vec_search_range(&target->modules, address);
    return index < target->modules.count && target->modules.items[index].range.start <= address
               ? &target->modules.items[index]
               : NULL;
}

const struct hs_module *hs_module_named(const struct hs_target *target, const char *prefix)
{
    hs_vec_each (module, &target->modules)
        if (hs_starts_with(hs_base_name(module->path), prefix))
            return module;
    return NULL;
}

static hs_addr own_symbol(struct hs_target *target, const struct hs_module *module, const char *name,
                          Elf64_Sym *symbol)
{
    struct hs_image image;
    return hs_image_read(&image, &target->memory, module->range.start) &&
                   hs_image_symbol(&image, name, symbol)
               ? module->bias + symbol->st_value
               : 0;
}

static hs_addr search(struct hs_target *target, bool executables, const char *name,
                      const struct hs_module **found)
{
    hs_vec_each (module, &target->modules) {
        Elf64_Sym symbol;
        hs_addr address =
            module->is_executable == executables ? own_symbol(target, module, name, &symbol) : 0;
        if (address && found)
            *found = module;
        if (address)
            return address;
    }
    return 0;
}

hs_addr hs_module_symbol(struct hs_target *target, const struct hs_module *module, const char *name)
{
    Elf64_Sym symbol;
    hs_addr address = own_symbol(target, module, name, &symbol);
    if (!address || module->is_executable || ELF64_ST_TYPE(symbol.st_info) != STT_OBJECT)
        return address;
    /* A copy relocation moves a library's variable into the executable, and leaves a stale one behind. */
    hs_addr copy = search(target, true, name, NULL);
    return copy ? copy : address;
}

hs_addr hs_target_symbol(struct hs_target *target, const char *name, const struct hs_module **module)
{
    if (module)
        *module = NULL;
    hs_addr address = search(target, true, name, module);
    return address ? address : search(target, false, name, module);
}

void hs_module_data_ranges(struct hs_target *target, const struct hs_module *module, hs_ranges *ranges)
{
    struct hs_image image;
    if (!hs_image_read(&image, &target->memory, module->range.start))
        return;
    for (size_t index = 0; index < image.segment_count; index++) {
        const Elf64_Phdr *segment = &image.segments[index];
        hs_addr start = image.bias + segment->p_vaddr;
        if (segment->p_type == PT_LOAD && segment->p_flags & PF_W && segment->p_memsz)
            hs_vec_push(ranges, (struct hs_range){start, start + segment->p_memsz});
    }
}

void hs_module_symbol_ranges(struct hs_target *target, const struct hs_module *module, hs_ranges *ranges)
{
    struct hs_image image;
    if (hs_image_read(&image, &target->memory, module->range.start))
        hs_image_table_ranges(&image, ranges);
}
