#include "allocator/cuda/statics.h"

#include "base/text.h"
#include "target/modules.h"
#include "target/scan.h"

/* The library has 15 MiB of data. */
#define MOST_DATA (256 * HS_MIB)

enum {
    MALLOC_ALIGNMENT = 16,
    MOST_WORKSPACES = 4096,
};

struct search {
    struct hs_target *target;
    const struct hs_module *module;
    struct hs_cuda_statics *found;
};

/* An item of a std::map from a cuBLAS handle and a stream to a DataPtr. */
struct workspace {
    hs_addr stream, handle;
    hs_addr data;
    hs_addr owner[2]; /* the data again and its deleter, in an order that depends on the release */
};

static bool read_workspace(struct hs_target *target, hs_addr item, struct workspace *workspace)
{
    if (!hs_read(&target->memory, item, workspace, sizeof(*workspace)) || !workspace->handle ||
        !workspace->data ||
        (workspace->data != workspace->owner[0] && workspace->data != workspace->owner[1]))
        return false;
    const struct hs_module *deleter =
        hs_module_at(target, workspace->owner[workspace->data == workspace->owner[0]]);
    return deleter && hs_starts_with(hs_base_name(deleter->path), "libc10_");
}

static void try_workspaces(struct search *self, hs_addr tree)
{
    const uint64_t count_field = HS_TREE_BYTES - HS_WORD;
    HS_AUTO_VEC hs_addresses items = {0};
    struct workspace workspace;
    if (hs_word_or_zero(self->target, tree + count_field) > MOST_WORKSPACES ||
        self->found->workspaces.count > MOST_WORKSPACES || !hs_tree_items(self->target, tree, &items))
        return;
    hs_vec_each (item, &items)
        if (read_workspace(self->target, *item, &workspace))
            hs_vec_push(&self->found->workspaces, workspace.data);
}

static void search_range(struct search *self, struct hs_range range)
{
    /* Where a tree is itself a static variable, the word that was found is its pointer to its root. */
    const uint64_t root_field = HS_TREE_HEADER + HS_WORD;
    range.start = hs_align_up(range.start, HS_WORD);
    for (struct hs_scan scan = hs_scan_pointers(&self->target->memory, range); hs_scan_next(&scan);) {
        if (scan.word % MALLOC_ALIGNMENT || hs_range_contains(self->module->range, scan.word) ||
            !hs_ranges_overlap(&self->target->copied, (struct hs_range){scan.word, scan.word + 1}))
            continue;
        try_workspaces(self, scan.address - root_field);
        try_workspaces(self, scan.word);
        if (!self->found->pinned.count)
            hs_pinned_read(self->target, scan.word, &self->found->pinned);
    }
}

void hs_cuda_statics_init(struct hs_cuda_statics *statics, struct hs_target *target)
{
    *statics = (struct hs_cuda_statics){0};
    struct search self = {target, hs_module_named(target, "libtorch_cuda.so"), statics};
    if (!self.module)
        self.module = hs_module_named(target, "libtorch_hip.so");
    if (!self.module)
        return;
    HS_AUTO_VEC hs_ranges data = {0};
    hs_module_data_ranges(target, self.module, &data);
    hs_ranges_order(&data);
    /* A pointer to the heap can only be in a page that was written. */
    hs_ranges_intersect(&data, &target->copied);
    if (hs_ranges_size(&data) <= MOST_DATA)
        hs_vec_each (range, &data)
            search_range(&self, *range);
}

void hs_cuda_statics_deinit(struct hs_cuda_statics *statics)
{
    hs_vec_deinit(&statics->pinned);
    hs_vec_deinit(&statics->workspaces);
}
