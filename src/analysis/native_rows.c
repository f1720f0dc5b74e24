#include "analysis/native_rows.h"

#include "base/units.h"

static const struct {
    const char *prefix; /* of the C++ type, or else of the library's file */
    enum hs_native_purpose purpose;
} PURPOSES[] = {
    {"torch::autograd::profiler::", HS_PURPOSE_PROFILER},
    {"torch::profiler::", HS_PURPOSE_PROFILER},
    {"libkineto::", HS_PURPOSE_PROFILER},
    {"torch::jit::Operator", HS_PURPOSE_UNKNOWN}, /* every job registers these on import */
    {"torch::jit::", HS_PURPOSE_TORCHSCRIPT},
    {"dnnl::", HS_PURPOSE_ONEDNN},
    {"libhdf5", HS_PURPOSE_HDF5},
};

enum hs_native_purpose hs_native_purpose_of(const struct hs_native_root *root)
{
    const char *name = root->type ? root->type : root->library;
    for (size_t row = 0; name && row < HS_COUNT(PURPOSES); row++)
        if (hs_starts_with(name, PURPOSES[row].prefix))
            return PURPOSES[row].purpose;
    return HS_PURPOSE_UNKNOWN;
}

const char *hs_native_root_summary(const struct hs_native_root *root)
{
    static const char *const of_purpose[] = {
        [HS_PURPOSE_PROFILER] = "events of a running profiler",
        [HS_PURPOSE_TORCHSCRIPT] = "TorchScript's compiled graphs",
        [HS_PURPOSE_ONEDNN] = "oneDNN's kernels and caches",
        [HS_PURPOSE_HDF5] = "open HDF5 files and their caches",
    };
    static const char *const of_keeper[] = {
        [HS_KEPT_BY_OBJECTS] = "",
        [HS_KEPT_BY_LIBRARY] = "kept by the library itself",
        [HS_KEPT_BY_THREAD] = "kept by threads",
        [HS_KEPT_DOUBTFULLY] = "only doubtful pointers lead to them",
        [HS_KEPT_BY_NOTHING] = "no pointer leads to them",
    };
    enum hs_native_purpose purpose = hs_native_purpose_of(root);
    return purpose == HS_PURPOSE_UNKNOWN ? of_keeper[root->keeper] : of_purpose[purpose];
}

const char *hs_native_kind_name(const struct hs_heap *heap, const struct hs_native_kind *kind,
                                struct hs_arena *arena)
{
    if (kind->type)
        return hs_arena_string(arena, kind->type);
    if (kind->block_size)
        return hs_arena_printf(arena, "blocks of %s bytes", hs_count_label((int64_t)kind->block_size).text);
    const char *owner = hs_graph_type(&heap->graph, kind->owner)->name;
    bool is_nameless = !*owner || (hs_heap_kind(heap, kind->owner) == HS_KIND_SCANNED &&
                                   hs_starts_with(owner, "native block"));
    return is_nameless ? "blocks with no type" : hs_arena_printf(arena, "blocks of %s", owner);
}
