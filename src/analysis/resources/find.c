#include "analysis/resources/find.h"

#include "base/map.h"

struct finder {
    const struct hs_target *target;
    struct hs_python *python;
    const struct hs_graph *graph;
    hs_resources *resources;
    struct hs_map of_descriptor, of_pid; /* to the node that has it */
};

enum handle {
    NO_HANDLE,
    FILE_HANDLE,
    PROCESS_HANDLE, /* subprocess and each start method of multiprocessing have a class of this name */
};

static void find_owners(struct finder *self)
{
    const struct hs_graph *graph = self->graph;
    HS_AUTO_FREE uint8_t *handles = hs_alloc(graph->types.count, sizeof(*handles));
    for (size_t index = 0; handles && index < graph->types.count; index++) {
        const struct hs_type *type = &graph->types.items[index];
        if (type->kind == HS_KIND_OBJECT)
            handles[index] = type->flags & HS_TYPE_BUILTIN
                                 ? (strcmp(type->name, "FileIO") == 0 ? FILE_HANDLE : NO_HANDLE)
                             : strcmp(type->name, "Popen") == 0 ? PROCESS_HANDLE
                                                                : NO_HANDLE;
    }
    for (hs_node node = 0; handles && node < graph->nodes.count; node++) {
        enum handle handle = handles[graph->nodes.items[node].type];
        int64_t number = 0;
        if (handle == FILE_HANDLE &&
            hs_python_file_descriptor(self->python, hs_graph_address(graph, node), &number))
            hs_map_set(&self->of_descriptor, (uint64_t)number, node);
        else if (handle == PROCESS_HANDLE &&
                 hs_python_int_attribute(self->python, hs_graph_address(graph, node), "pid", &number) &&
                 number > 0)
            hs_map_set(&self->of_pid, (uint64_t)number, node);
    }
}

static hs_node owner_in(const struct hs_map *map, int64_t number)
{
    const uint64_t *node = number < 0 ? NULL : hs_map_find(map, (uint64_t)number);
    return node ? (hs_node)*node : HS_NO_NODE;
}

static bool add(struct finder *self, enum hs_resource_kind kind, hs_node node, int64_t bytes,
                const char *name)
{
    return hs_vec_push(self->resources, (struct hs_resource){kind, node, UINT32_MAX, bytes, name});
}

/* Several descriptors of one file count once. */
static void add_files(struct finder *self)
{
    HS_CLEANUP(hs_map_deinit) struct hs_map known = {0};
    hs_vec_each (file, &self->target->open_files) {
        hs_node node = owner_in(&self->of_descriptor, file->descriptor);
        const uint64_t *index = hs_map_find(&known, file->identity >> 1);
        if (index && self->resources->items[*index].node == HS_NO_NODE)
            self->resources->items[*index].node = node;
        else if (!index && add(self, file->is_in_memory ? HS_RESOURCE_MEMORY_FILES : HS_RESOURCE_DISK_FILES,
                               node, file->bytes, file->name))
            hs_map_set(&known, file->identity >> 1, self->resources->count - 1);
    }
}

/* A process with no object of its own counts with its parent, which comes before it. */
static void add_workers(struct finder *self)
{
    HS_CLEANUP(hs_map_deinit) struct hs_map owner_of_pid = {0};
    hs_vec_each (child, &self->target->children) {
        hs_node node = owner_in(&self->of_pid, child->inner_pid);
        node = node == HS_NO_NODE ? owner_in(&owner_of_pid, child->parent) : node;
        if (child->pid >= 0)
            hs_map_set(&owner_of_pid, (uint64_t)child->pid, node);
        add(self, HS_RESOURCE_WORKERS, node, HS_MIN(HS_MAX(child->uss, 0), (int64_t)HS_MOST_RESIDENT_BYTES),
            child->name);
    }
}

static void add_threads(struct finder *self)
{
    const struct hs_target *target = self->target;
    HS_CLEANUP(hs_map_deinit) struct hs_map python_threads = {0};
    size_t count = 0;
    const struct hs_python_thread *threads = hs_python_threads(self->python, &count);
    for (size_t index = 1; index < count; index++)
        if (threads[index].id > 0)
            hs_map_set(&python_threads, (uint64_t)threads[index].id, index);
    hs_vec_each (thread, &target->threads) {
        const struct hs_mapping *stack = hs_target_mapping_at(target, thread->stack_pointer);
        const uint64_t *index = thread->id > 0 ? hs_map_find(&python_threads, (uint64_t)thread->id) : NULL;
        if (thread->id == target->process.pid || !stack || !target->resident.count)
            continue;
        /* The kernel may have joined a stack to its neighbours, but it lies below the thread's own record. */
        struct hs_range range = {
            stack->range.start,
            HS_MIN(stack->range.end,
                   hs_align_up(HS_MAX(thread->stack_pointer, thread->thread_pointer), target->page_size))};
        add(self, HS_RESOURCE_THREADS,
            index ? hs_graph_find(self->graph, threads[*index].object) : HS_NO_NODE,
            (int64_t)hs_target_resident_in(target, range),
            index && threads[*index].name ? threads[*index].name : "");
    }
}

void hs_resources_find(const struct hs_target *target, struct hs_python *python, const struct hs_graph *graph,
                       hs_resources *resources)
{
    struct finder self = {.target = target, .python = python, .graph = graph, .resources = resources};
    if (target->open_files.count || target->children.count)
        find_owners(&self);
    add_files(&self);
    add_workers(&self);
    add_threads(&self);
    hs_map_deinit(&self.of_descriptor);
    hs_map_deinit(&self.of_pid);
}
