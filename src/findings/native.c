/* The rules on native memory that no variable keeps. Its owner was found by a scan, and the words say so. */
#include "findings/rules.h"

/* A library may hide a few pointers from the scan, in a device or an integer, but not to this much. */
#define LEAST_LOST HS_MEBIBYTES(64)
/* Extensions keep a few constants for ever with no pointer to them, but not this much of one type. */
#define LEAST_LEAKED HS_MEBIBYTES(16)
/* A profile of a few steps takes less. */
#define LEAST_PROFILED HS_MEBIBYTES(64)
/* With a steady rise as further evidence, this much is enough for any of them. */
#define LEAST_RISE HS_MEBIBYTES(2)
/* A profiler with a schedule rises through its active steps, and then lets go. */
#define LEAST_PROFILER_RISE HS_MEBIBYTES(16)
enum {
    FEWEST_ALIKE = 8, /* fewer objects or blocks are a library's buffers, and no leak in a loop */
    LOOKS_FOR_A_RISE = 3,
};

static int64_t steady_rise(const struct hs_report *report, const struct hs_holder *holder)
{
    if (!report->growth || report->growth->looks < LOOKS_FOR_A_RISE)
        return 0;
    hs_vec_each (row, &report->growth->rows)
        if (strcmp(row->path, holder->path) == 0 &&
            (row->trends.host_bytes.rises || row->trends.tensor_bytes.rises))
            return hs_holder_bytes(report, row);
    return 0;
}

void hs_rule_running_profiler(struct hs_judge *judge, const struct hs_variable *variable)
{
    if (variable->native.purpose != HS_PURPOSE_PROFILER || variable->host_bytes < HS_WORTH_AN_EXCUSE)
        return;
    struct hs_label size = hs_bytes_label(variable->host_bytes);
    if (variable->host_bytes < LEAST_PROFILED &&
        steady_rise(judge->report, variable->holder) < LEAST_PROFILER_RISE)
        hs_excuse(judge, variable->holder,
                  "A profiler is running, and has recorded %s. A few steps take that much.", size.text);
    else
        hs_accuse(judge, variable->holder, variable->host_bytes,
                  "Stop it after a few steps, with prof.stop() or by leaving its with block, or give it "
                  "schedule=torch.profiler.schedule(...).",
                  "torch's profiler is running, and keeps every event that it has recorded: %s so far.",
                  size.text);
}

/* Stale pointers happen to lead into some of any leak's blocks, so the possibly lost count with the lost. */
static int64_t possibly_lost_bytes(const struct hs_judge *judge)
{
    hs_vec_each (variable, &judge->evidence->variables)
        if (variable->native.keeper == HS_KEPT_DOUBTFULLY)
            return variable->host_bytes;
    return 0;
}

void hs_rule_lost_blocks(struct hs_judge *judge, const struct hs_variable *variable)
{
    const struct hs_native_row *row = &variable->native;
    if (row->keeper != HS_KEPT_BY_NOTHING || variable->host_bytes < HS_WORTH_AN_EXCUSE)
        return;
    HS_AUTO_TEXT struct hs_text seen = {0};
    hs_text_printf(&seen, "%s in %s block%s that no pointer leads to",
                   hs_bytes_label(variable->host_bytes).text, hs_count_label(row->blocks).text,
                   row->blocks == 1 ? "" : "s");
    if (row->commonest.bytes > variable->host_bytes / 2 && row->commonest.count > 1)
        hs_text_printf(&seen, ", mostly %s %s", hs_count_label(row->commonest.count).text,
                       row->commonest.name);
    bool is_much =
        variable->host_bytes >= LEAST_LOST || steady_rise(judge->report, variable->holder) >= LEAST_RISE;
    if (!is_much || row->blocks < FEWEST_ALIKE) {
        hs_excuse(judge, variable->holder,
                  "There is %s. A library may keep that much by pointers that a scan cannot see.",
                  hs_text_string(&seen));
        return;
    }
    int64_t possibly = possibly_lost_bytes(judge);
    if (possibly >= HS_WORTH_AN_EXCUSE)
        hs_text_printf(&seen, ". Another %s is possibly lost", hs_bytes_label(possibly).text);
    hs_accuse(
        judge, variable->holder, variable->host_bytes + possibly,
        "No Python change frees it. Find the C extension or ctypes call that allocates without freeing, by "
        "leaving calls out of the loop or with valgrind or heaptrack; then upgrade it, or run it in a worker "
        "process that is replaced now and then.",
        "Native code seems to have lost %s.", hs_text_string(&seen));
}

void hs_rule_leaked_references(struct hs_judge *judge)
{
    hs_vec_each (leak, &judge->evidence->leaked) {
        struct hs_subtotal objects = leak->objects;
        if (objects.bytes < HS_WORTH_AN_EXCUSE || hs_cause_at(judge, leak->holder->path))
            continue;
        const char *seen = hs_arena_printf(
            &judge->report->arena,
            "%s %s object%s (%s) kept alive by references that nobody accounts for: no object refers to "
            "them, and no native memory points to them",
            hs_count_label(objects.count).text, objects.name, objects.count == 1 ? " is" : "s are",
            hs_bytes_label(objects.bytes).text);
        bool is_much = objects.bytes >= LEAST_LEAKED ||
                       HS_MIN(steady_rise(judge->report, leak->holder), objects.bytes) >= LEAST_RISE;
        if (!is_much || objects.count < FEWEST_ALIKE)
            hs_excuse(judge, leak->holder, "%s. Extensions keep a few objects for ever in that way.", seen);
        else
            hs_accuse(judge, leak->holder, objects.bytes,
                      "A C extension has probably missed a Py_DECREF, and neither del nor the garbage "
                      "collector can free them. "
                      "Find the call after which sys.getrefcount() of such an object stays higher, and fix "
                      "or upgrade that extension.",
                      "%s.", seen);
    }
}

const char *hs_native_growth_fix(const struct hs_native_row *row)
{
    static const char *const fixes[] = {
        [HS_PURPOSE_UNKNOWN] =
            "Look for a cache or a log in that library, or a handle of it that is never closed. The "
            "rows in angle brackets under host bytes name the library and the C++ type.",
        [HS_PURPOSE_PROFILER] = "Stop the profiler after a few steps, or give it a schedule.",
        [HS_PURPOSE_TORCHSCRIPT] = "TorchScript keeps every graph that it compiles. Call torch.jit.script or "
                                   "torch.jit.trace once, outside the loop, and use the result again.",
        [HS_PURPOSE_ONEDNN] = "oneDNN keeps kernels for each shape. Pad batches to a few shapes, or lower "
                              "ONEDNN_PRIMITIVE_CACHE_CAPACITY.",
        [HS_PURPOSE_HDF5] =
            "Each open HDF5 file and dataset has a cache. Close those that are done with, or lower "
            "rdcc_nbytes in h5py.File.",
    };
    return fixes[row ? row->purpose : HS_PURPOSE_UNKNOWN];
}
