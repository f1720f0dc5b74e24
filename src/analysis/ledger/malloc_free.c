/*
 * The malloc-free finding.
 *
 * Size alone proves nothing: between two steps, a healthy job's activations are all free memory that the next
 * step will use again. The harm starts when something leaves a small live block behind at every step, because
 * the holes then no longer fit and the heap grows. So the finding needs a sign of that, as well as the size.
 */
#include "analysis/growth/verdict.h"
#include "analysis/ledger/accounts.h"
#include "base/hash.h"
#include "base/ranges.h"
#include "base/units.h"

#define LEAST_RETURNABLE_BYTES ((int64_t)(32 * HS_MIB))
/* Live blocks that span more than this are a used part of the heap, and no mere pin. */
#define LONGEST_PIN (64 * HS_KIB)
enum {
    LEAST_PERCENT_OF_RSS = 5,
    /* A model and its optimizer's state lie among the holes too, but in fewer places, and outweigh them. */
    LEAST_PINNED_HOLES = 256,
    /* Fewer will do for a holder that another finding has shown to leak, or for a list that is far smaller.
     */
    LEAST_HOLES_OF_A_LEAK = 32,
    LEAST_PINNED_TO_OWN = 2,
    LEAST_PINNED_TO_A_LIST = 8,
    /* Healthy training loops were measured at under 100. */
    LEAST_EVEN_HOLES = 512,
    /* With fixed shapes, an operation has about one kernel for each shape of weight. */
    LEAST_KERNELS = 12,
    LEAST_KERNELS_PER_SHAPE = 2,
    MOST_SHAPES = 1024,
};

#define TRIM_ADVICE "call ctypes.CDLL(None).malloc_trim(0) every few steps"

/* Free chunks, by the resident pages that lie wholly inside them. */
struct holes {
    int64_t count, bytes;
};

struct survey {
    struct holes all;
    double sum_of_squares;
    struct holes *pinned; /* by holder */
};

static int64_t returnable_bytes(const struct hs_accounts *accounts, size_t chunk)
{
    struct hs_range range = hs_chunk_range(&accounts->malloc, chunk);
    if (hs_chunk_state(&accounts->malloc, chunk) != HS_CHUNK_BINNED || hs_range_size(range) < HS_GRANULE)
        return 0;
    range.start += HS_MALLOC_HEADER_BYTES;
    range = hs_range_whole_pages(range, accounts->target->page_size);
    return hs_range_size(range) ? (int64_t)hs_target_resident_in(accounts->target, range) : 0;
}

/* The holder of most of the known blocks in the chunks from `first` to before `end`, by a majority vote. */
static uint32_t main_holder(const struct hs_accounts *accounts, size_t first, size_t end)
{
    uint32_t leader = UINT32_MAX;
    size_t lead = 0;
    for (size_t chunk = first; chunk < end; chunk++) {
        if (!accounts->chunk_owners[chunk])
            continue;
        uint32_t holder = accounts->heap->holder_of[accounts->chunk_owners[chunk]];
        if (!lead)
            leader = holder;
        lead = holder == leader ? lead + 1 : lead - 1;
    }
    return leader;
}

static void survey_holes(const struct hs_accounts *accounts, struct survey *survey)
{
    const struct hs_malloc_heap *heap = &accounts->malloc;
    size_t previous = HS_NO_CHUNK;
    for (size_t chunk = 0; chunk + 1 < heap->chunks.count; chunk++) {
        int64_t bytes = returnable_bytes(accounts, chunk);
        if (!bytes)
            continue;
        survey->all.count++;
        survey->all.bytes += bytes;
        survey->sum_of_squares += (double)bytes * (double)bytes;
        if (previous != HS_NO_CHUNK &&
            hs_chunk_range(heap, chunk).start - hs_chunk_range(heap, previous).end <= LONGEST_PIN) {
            uint32_t holder = main_holder(accounts, previous + 1, chunk);
            if (holder < accounts->report->holders.count) {
                survey->pinned[holder].count++;
                survey->pinned[holder].bytes += bytes;
            }
        }
        previous = chunk;
    }
}

/* What a holder keeps in this process's own memory. */
static int64_t own_bytes(const struct hs_report *report, const struct hs_holder *holder)
{
    int64_t bytes = holder->usage.host_bytes;
    for (size_t device = 0; holder->usage.tensor_bytes && device < report->devices.count; device++)
        bytes += hs_is_host_device(report->devices.items[device]) ? holder->usage.tensor_bytes[device] : 0;
    return bytes;
}

static bool blame_holder(const struct hs_report *report, const struct survey *survey,
                         struct hs_finding *finding, struct hs_text *message, struct hs_text *fix)
{
    const struct holes *most = survey->pinned;
    for (size_t index = 0; index < report->holders.count; index++)
        if (survey->pinned[index].bytes > most->bytes)
            most = &survey->pinned[index];
    if (most->count < LEAST_HOLES_OF_A_LEAK)
        return false;
    const struct hs_holder *holder = &report->holders.items[most - survey->pinned];
    int64_t own = own_bytes(report, holder);
    bool is_sparse_list = strcmp(holder->type, "list") == 0 && holder->length >= most->count &&
                          most->bytes / LEAST_PINNED_TO_A_LIST >= own && !holder->is_working_set;
    const struct hs_finding *cause = hs_finding_about(report, holder->path);
    bool is_culprit =
        cause ? most->bytes >= LEAST_RETURNABLE_BYTES
              : (most->count >= LEAST_PINNED_HOLES || is_sparse_list) && 2 * most->bytes >= survey->all.bytes;
    if (!is_culprit || most->bytes < LEAST_PINNED_TO_OWN * own)
        return false;
    finding->path = holder->path;
    finding->location = holder->location;
    finding->function = holder->function;
    hs_text_printf(message, " %s takes only %s, but its small blocks split %s of that into %s holes.",
                   holder->path, hs_bytes_label(own).text, hs_bytes_label(most->bytes).text,
                   hs_count_label(most->count).text);
    if (cause)
        hs_text_printf(fix, "Mending %s, as above, ends this too.", holder->path);
    else
        hs_text_printf(fix, "Keep fewer small pieces in %s: plain numbers, or one tensor made beforehand.",
                       holder->path);
    hs_text_append(fix, " Failing that, " TRIM_ADVICE ".");
    return true;
}

/* The distinct shapes among the tensors that could be weights, counted up to `most`. */
static int64_t count_weight_shapes(struct hs_heap *heap, int64_t most)
{
    HS_CLEANUP(hs_map_deinit) struct hs_map shapes = {0};
    for (hs_node node = 0; heap->torch && node < heap->graph.nodes.count && (int64_t)shapes.count < most;
         node++) {
        struct hs_tensor_facts facts;
        if (hs_graph_type(&heap->graph, node)->kind != HS_KIND_TENSOR ||
            !hs_torch_tensor_facts(heap->torch, node, &facts) || facts.dimensions < 2 ||
            facts.grad_fn != HS_NO_NODE)
            continue;
        uint64_t hash = 0;
        for (uint32_t dimension = 0; dimension < HS_MIN(facts.dimensions, HS_MOST_DIMENSIONS); dimension++)
            hash = hs_hash_u64(hash + (uint64_t)facts.sizes[dimension]);
        hs_map_set(&shapes, hash >> 1, true);
    }
    return (int64_t)shapes.count;
}

static bool blame_kernel_cache(const struct hs_accounts *accounts, struct hs_text *message,
                               struct hs_text *fix)
{
    int64_t kernels = accounts->most_kernels_of_one_operation;
    if (kernels < LEAST_KERNELS ||
        kernels < LEAST_KERNELS_PER_SHAPE * count_weight_shapes(accounts->heap, MOST_SHAPES))
        return false;
    hs_text_printf(message,
                   " Input shapes vary: oneDNN has cached kernels for %s shapes of one operation, and each "
                   "leaves small blocks among the freed activations.",
                   hs_count_label(kernels).text);
    hs_text_append(
        fix, "Start the job with MALLOC_MMAP_THRESHOLD_=65536, which returns freed tensors at some cost in "
             "speed, or pad batches to a few fixed sizes.");
    return true;
}

static bool blame_scatter(const struct survey *survey, struct hs_text *message, struct hs_text *fix)
{
    /* How many holes there would be if all were alike: a few large ones keep it low, whatever the crumbs. */
    double even_holes = (double)survey->all.bytes * (double)survey->all.bytes / survey->sum_of_squares;
    if (even_holes < LEAST_EVEN_HOLES)
        return false;
    hs_text_printf(message, " Live blocks split it into %s holes, which larger requests cannot use.",
                   hs_count_label(survey->all.count).text);
    hs_text_append(fix, "To give it back, " TRIM_ADVICE ", or after freeing much at once.");
    return true;
}

/* The holes are at stake in the leak that makes them, so that comes before this finding. */
static void put_cause_first(struct hs_report *report, const struct hs_finding *effect)
{
    const struct hs_finding *found = *effect->path ? hs_finding_about(report, effect->path) : NULL;
    if (!found)
        return;
    struct hs_finding cause = *found;
    cause.bytes += effect->bytes;
    for (size_t index = (size_t)(found - report->findings.items) + 1; index < report->findings.count; index++)
        report->findings.items[index - 1] = report->findings.items[index];
    report->findings.count--;
    hs_report_add_finding(report, cause);
}

void hs_find_malloc_free(const struct hs_accounts *accounts)
{
    struct hs_report *report = accounts->report;
    int64_t spare = accounts->books[HS_ACCOUNT_MALLOC_FREE].bytes;
    int64_t least = HS_MAX(LEAST_RETURNABLE_BYTES, report->memory.rss / 100 * LEAST_PERCENT_OF_RSS);
    HS_AUTO_FREE struct holes *pinned =
        spare >= least ? hs_alloc(report->holders.count + 1, sizeof(*pinned)) : NULL;
    if (!pinned)
        return;
    struct survey survey = {.pinned = pinned};
    survey_holes(accounts, &survey);
    if (survey.all.bytes < least)
        return;

    struct hs_finding finding = {.kind = "malloc-free", .path = "", .bytes = survey.all.bytes};
    HS_AUTO_TEXT struct hs_text message = {0};
    HS_AUTO_TEXT struct hs_text fix = {0};
    hs_text_printf(&message, "malloc keeps %s of freed memory resident.", hs_bytes_label(spare).text);
    if (blame_holder(report, &survey, &finding, &message, &fix) ||
        blame_kernel_cache(accounts, &message, &fix) || blame_scatter(&survey, &message, &fix)) {
        finding.message = hs_text_string(&message);
        finding.fix = hs_text_string(&fix);
        put_cause_first(report, &finding);
        hs_report_add_finding(report, finding);
    }
}
