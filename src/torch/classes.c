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
    struct hs_class *class = &(struct hs_class){.name = hs_text_string(&name)};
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
    pthread_mutex_lock(&torch->cache->lock);
    class->name = hs_arena_string(&torch->cache->arena, class->name);
    class = hs_arena_copy(&torch->cache->arena, class, 1, sizeof(*class));
    pthread_mutex_unlock(&torch->cache->lock);
    return class;
}

/* Gives whether the vtable is known. If not, and with `keeps`, `class` becomes its class. */
static bool look_up(struct hs_torch_cache *cache, hs_addr vtable, bool keeps, struct hs_class **class)
{
    pthread_mutex_lock(&cache->lock);
    const uint64_t *known = hs_map_find(&cache->classes, vtable);
    if (known)
        *class = (struct hs_class *)(uintptr_t)*known; /* NOLINT(performance-no-int-to-ptr) */
    else if (keeps && !hs_map_set(&cache->classes, vtable, (uintptr_t) * class))
        *class = NULL;
    pthread_mutex_unlock(&cache->lock);
    return known;
}

struct hs_class *hs_torch_load_class(struct hs_torch *torch, hs_addr vtable)
{
    /* Wild words must not grow the map. */
    if (vtable >= HS_ADDRESS_LIMIT || !hs_module_at(torch->target, vtable))
        return NULL;
    struct hs_class *class = NULL;
    /* Reading a class takes long, so it is done without the lock. Of two threads' classes, the first is kept.
     */
    if (!look_up(torch->cache, vtable, false, &class)) {
        class = make_class(torch, vtable);
        look_up(torch->cache, vtable, true, &class);
    }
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
