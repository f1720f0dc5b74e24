/* Rules on resident memory that no holder counts: malloc's free memory, and forked workers' copies. */
#include "findings/rules.h"

/* Holes matter only if giving them back would show: this many bytes, and this share of resident memory. */
#define LEAST_HOLE_BYTES HS_MEBIBYTES(32)
enum {
    LEAST_PERCENT_OF_RSS = 5,
    /* A model and its optimizer's state lie among the holes too, but in fewer places, and outweigh them. */
    LEAST_SPLIT_HOLES = 256,
    LEAST_HOLES_TO_OWN_BYTES = 2,
    /* Fewer holes will do for a holder that is known to leak, or for a list that is far smaller than they. */
    LEAST_HOLES_OF_A_LEAK = 32,
    LEAST_HOLES_TO_A_LIST = 8,
    /* Healthy training loops were measured at under 100. */
    LEAST_EVEN_HOLES = 512,
    /* With fixed input shapes, an operation has about one kernel for each shape of weight. */
    LEAST_KERNELS = 12,
    LEAST_KERNELS_PER_SHAPE = 2,
};
/* Every worker dirties a few mebibytes of the interpreter's own objects. These are for one holder alone. */
#define LEAST_COPIED_BYTES HS_MEBIBYTES(16)
#define LEAST_COPIED_BY_EACH HS_MEBIBYTES(4)

#define TRIM_ADVICE "call ctypes.CDLL(None).malloc_trim(0) every few steps"

bool hs_has_kernels_of_many_shapes(const struct hs_malloc_holes *holes)
{
    return holes->kernels >= HS_MAX(LEAST_KERNELS, LEAST_KERNELS_PER_SHAPE * holes->weight_shapes);
}

static bool accuse_splitter(struct hs_judge *judge, const char *opening)
{
    const struct hs_malloc_holes *holes = &judge->evidence->holes;
    const struct hs_holder *holder = holes->splitter;
    struct hs_subtotal split = holes->split;
    if (split.count < LEAST_HOLES_OF_A_LEAK)
        return false;
    int64_t own = hs_holder_bytes_on(judge->report, holder, "cpu");
    bool is_sparse_list = strcmp(holder->type, "list") == 0 && holder->length >= split.count &&
                          split.bytes / LEAST_HOLES_TO_A_LIST >= own &&
                          !hs_is_working_set(hs_variable_at(judge, holder->path));
    struct hs_finding *cause = hs_cause_at(judge, holder->path);
    bool is_culprit =
        cause ? split.bytes >= LEAST_HOLE_BYTES
              : (split.count >= LEAST_SPLIT_HOLES || is_sparse_list) && 2 * split.bytes >= holes->all.bytes;
    if (!is_culprit || split.bytes < LEAST_HOLES_TO_OWN_BYTES * own)
        return false;
    if (cause) {
        cause->bytes += holes->all.bytes;
        hs_extend_finding(judge, cause,
                          "Its small blocks also keep %s of freed memory resident, in %s holes.",
                          hs_bytes_label(split.bytes).text, hs_count_label(split.count).text);
        return true;
    }
    hs_accuse(judge, holder, holes->all.bytes,
              hs_arena_printf(&judge->report->arena,
                              "Keep fewer small pieces in %s: plain numbers, or one tensor made beforehand. "
                              "Failing that, " TRIM_ADVICE ".",
                              holder->path),
              "%s %s takes only %s, but its small blocks split %s of that into %s holes.", opening,
              holder->path, hs_bytes_label(own).text, hs_bytes_label(split.bytes).text,
              hs_count_label(split.count).text);
    return true;
}

/*
 * Size alone proves nothing: between two steps, a healthy job's activations are all free memory. The harm
 * starts when each step leaves a small live block behind, because the holes then no longer fit.
 */
void hs_rule_malloc_free(struct hs_judge *judge)
{
    const struct hs_malloc_holes *holes = &judge->evidence->holes;
    int64_t least = HS_MAX(LEAST_HOLE_BYTES, judge->report->memory.rss / 100 * LEAST_PERCENT_OF_RSS);
    if (HS_MIN(holes->free_bytes, holes->all.bytes) < least)
        return;
    const char *opening = hs_arena_printf(&judge->report->arena, "malloc keeps %s of freed memory resident.",
                                          hs_bytes_label(holes->free_bytes).text);
    if (accuse_splitter(judge, opening))
        return;
    if (hs_has_kernels_of_many_shapes(holes))
        hs_accuse(judge, NULL, holes->all.bytes,
                  "Start the job with MALLOC_MMAP_THRESHOLD_=65536, which returns freed tensors at some cost "
                  "in speed, or pad batches to a few fixed sizes.",
                  "%s Input shapes vary: oneDNN has cached kernels for %s shapes of one operation, and each "
                  "leaves small blocks among the freed activations.",
                  opening, hs_count_label(holes->kernels).text);
    else if (holes->even_count >= LEAST_EVEN_HOLES)
        hs_accuse(judge, NULL, holes->all.bytes,
                  "To give it back, " TRIM_ADVICE ", or after freeing much at once.",
                  "%s Live blocks split it into %s holes, which larger requests cannot use.", opening,
                  hs_count_label(holes->all.count).text);
    else
        hs_excuse(judge, NULL, "%s Most of it is in large pieces, which the next step can use again.",
                  opening);
}

/* A forked worker that reads a Python object writes its reference count, so the kernel copies the page. */
void hs_rule_worker_copies(struct hs_judge *judge)
{
    int64_t workers = judge->evidence->copying_workers;
    hs_vec_each (objects, &judge->evidence->copied) {
        const struct hs_holder *holder = objects->holder;
        bool is_named = strcmp(holder->root, "module") == 0 || strcmp(holder->root, "frame") == 0;
        if (!is_named || objects->object_bytes < LEAST_COPIED_BYTES)
            continue;
        const char *seen = hs_arena_printf(
            &judge->report->arena,
            "keeps %s of Python objects, and %s forked %s copied %s of them so far, of up to %s.",
            hs_bytes_label(objects->object_bytes).text, hs_count_label(workers).text,
            workers == 1 ? "worker has" : "workers have", hs_bytes_label(objects->copied_bytes).text,
            hs_bytes_label(objects->object_bytes * workers).text);
        if (objects->copied_bytes < HS_MAX(LEAST_COPIED_BYTES, LEAST_COPIED_BY_EACH * workers))
            hs_excuse(judge, holder, "It %s That is too little to show that they read it.", seen);
        else
            hs_accuse(judge, holder, objects->copied_bytes,
                      "Keep the data in a few large tensors, numpy arrays (not dtype=object) or an Arrow "
                      "table instead.",
                      "%s %s Reading an object changes its reference count, which copies its page.",
                      holder->path, seen);
    }
}
