#include "torch/classes.h"

#include "target/modules.h"
#include "target/rtti.h"

enum {
    MOST_BASES = 16,
    LONGEST_TYPE_NAME = 128,
};

static void find_map(struct hs_torch *torch, struct hs_class *class, hs_addr type)
{
    HS_AUTO_TEXT struct hs_text name = {0};
    for (int distance = 0; distance < MOST_BASES && hs_rtti_append_name(torch->target, type, &name);
         distance++) {
        const struct hs_shape *shape = hs_layout_shape(torch->library->layout, hs_text_string(&name));
        if (shape && shape->kind == HS_SHAPE_STRUCT) {
            class->map = hs_ref_map_of(&torch->cache->maps, shape);
            class->is_whole = class->map && !distance;
            return;
        }
        hs_text_truncate(&name, 0);
        type = hs_rtti_primary_base(torch->target, type);
    }
}

const struct hs_shape *hs_torch_base_shape(const struct hs_torch_fields *fields, enum hs_kind kind)
{
    if (kind == HS_KIND_TENSOR)
        return fields->tensor.shape;
    return kind == HS_KIND_STORAGE ? fields->storage.shape : fields->node.shape;
}

static struct hs_class *make_class(struct hs_torch *torch, hs_addr vtable)
{
    HS_AUTO_TEXT struct hs_text name = {0};
    hs_addr type = hs_rtti_type(torch->target, vtable);
    if (!type || !hs_rtti_append_name(torch->target, type, &name))
        return NULL;
    struct hs_class *class = hs_arena_alloc(&torch->cache->arena, 1, sizeof(*class));
    if (!class)
        return NULL;
    class->name = hs_arena_string(&torch->cache->arena, hs_text_string(&name));
    /* Importing torch leaves thousands of kinds of control block, and no layout has those. */
    if (!hs_starts_with(class->name, "std::_Sp_counted"))
        find_map(torch, class, type);
    class->kind = class->map ? class->map->kind : HS_KIND_NATIVE;
    /* Readers take the fields of the base class from a subclass's bytes. */
    if (class->map && class->kind != HS_KIND_NATIVE &&
        class->map->shape->size < hs_torch_base_shape(torch->fields, class->kind)->size)
        return NULL;
    class->is_accumulator = strcmp(class->name, "torch::autograd::AccumulateGrad") == 0;
    class->is_python_node = strcmp(class->name, "torch::autograd::PyNode") == 0;
    class->is_opaque_tensor = hs_starts_with(class->name, "at::OpaqueTensorImpl<");
    return class;
}

struct hs_class *hs_torch_load_class(struct hs_torch *torch, hs_addr vtable)
{
    struct hs_torch_cache *cache = torch->cache;
    /* Wild words must not grow the map. */
    if (vtable >= HS_ADDRESS_LIMIT || !hs_module_at(torch->target, vtable))
        return NULL;
    pthread_mutex_lock(&cache->lock);
    const uint64_t *known = hs_map_find(&cache->classes, vtable);
    /* NOLINTNEXTLINE(performance-no-int-to-ptr): the map's values are these pointers */
    struct hs_class *class = known ? (struct hs_class *)(uintptr_t)*known : make_class(torch, vtable);
    if (!known && !hs_map_set(&cache->classes, vtable, (uintptr_t) class))
        class = NULL;
    pthread_mutex_unlock(&cache->lock);
    *hs_torch_recent_class(torch, vtable) = (struct hs_recent_class){vtable, class};
    return class;
}

struct hs_class *hs_torch_static_class(struct hs_torch *torch, struct hs_ref_map *map)
{
    struct hs_torch_cache *cache = torch->cache;
    if (HS_LIKELY(map->static_class))
        return map->static_class;
    pthread_mutex_lock(&cache->lock);
    const char *name = map->shape->name;
    struct hs_class class = {.name = hs_arena_inert(&cache->arena, name, strlen(name), LONGEST_TYPE_NAME),
                             .map = map,
                             .kind = HS_KIND_NATIVE,
                             .is_whole = true};
    if (!map->static_class)
        map->static_class = hs_arena_copy(&cache->arena, &class, 1, sizeof(class));
    pthread_mutex_unlock(&cache->lock);
    return map->static_class;
}
