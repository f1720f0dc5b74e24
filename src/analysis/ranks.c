#include "analysis/ranks.h"

#include <string.h>

#include "analysis/totals.h"
#include "base/units.h"

/* Ranks in different phases of a step differ a good deal, so only a large difference is pointed out. */
#define NOTABLE_BYTES (8 * (int64_t)HS_MIB)
enum {
    NOTABLE_GRAPH_NODES = 2000,
    NOTABLE_FACTOR = 2
};

struct difference {
    size_t rank;
    const struct hs_path_total *own;
    int64_t usual_bytes, usual_nodes;
    int64_t score;
};

static int compare_ranks(const void *left, const void *right)
{
    const struct hs_process_row *a = &(*(struct hs_report *const *)left)->process;
    const struct hs_process_row *b = &(*(struct hs_report *const *)right)->process;
    int hosts = strcmp(a->host ? a->host : "", b->host ? b->host : "");
    if (a->rank != b->rank)
        return HS_ORDER(a->rank, b->rank);
    return hosts ? hosts : HS_ORDER(a->pid, b->pid);
}

static bool has_finding(const struct hs_report *report, const char *path)
{
    hs_vec_each (finding, &report->findings)
        if (strcmp(finding->path, path) == 0)
            return true;
    return false;
}

/* Compares one rank's holder with the most that any other rank has there. */
static struct difference compare_holder(const struct hs_job_report *job, const struct hs_path_totals *totals,
                                        size_t rank, const struct hs_path_total *own)
{
    struct difference difference = {.rank = rank, .own = own};
    for (size_t other = 0; other < job->ranks.count; other++) {
        const struct hs_path_total *theirs =
            other == rank ? NULL : hs_path_total(&totals[other], own->first->path);
        if (theirs) {
            difference.usual_bytes = HS_MAX(difference.usual_bytes, hs_path_bytes(theirs));
            difference.usual_nodes = HS_MAX(difference.usual_nodes, theirs->graph_nodes);
        }
    }
    int64_t more_bytes = hs_path_bytes(own) - difference.usual_bytes;
    bool differs =
        (more_bytes >= NOTABLE_BYTES && hs_path_bytes(own) >= NOTABLE_FACTOR * difference.usual_bytes) ||
        (own->graph_nodes - difference.usual_nodes >= NOTABLE_GRAPH_NODES &&
         own->graph_nodes >= NOTABLE_FACTOR * difference.usual_nodes);
    /* Memory of the current step differs between ranks by chance, so only lasting holders count. */
    bool is_blamed = has_finding(job->ranks.items[rank], own->first->path);
    bool lasts = is_blamed || (own->first->length != HS_UNKNOWN && strcmp(own->first->type, "tuple") != 0) ||
                 strcmp(own->first->root, "module") == 0 || strcmp(own->first->root, "garbage") == 0;
    if (differs && lasts)
        difference.score = HS_MAX(more_bytes, 1) * (is_blamed ? 4 : 1);
    return difference;
}

static void name_outlier(struct hs_job_report *job, const struct difference *difference)
{
    const struct hs_report *report = job->ranks.items[difference->rank];
    const struct hs_path_total *own = difference->own;
    const char *who = report->process.rank == HS_UNKNOWN
                          ? hs_arena_printf(&job->arena, "Process %lld", (long long)report->process.pid)
                          : hs_arena_printf(&job->arena, "Rank %lld", (long long)report->process.rank);
    const char *nodes =
        own->graph_nodes > difference->usual_nodes
            ? hs_arena_printf(&job->arena, " and %s graph nodes", hs_count_label(own->graph_nodes).text)
            : "";
    const char *usual = difference->usual_bytes
                            ? hs_arena_printf(&job->arena, "no other has more than %s there",
                                              hs_bytes_label(difference->usual_bytes).text)
                            : "no other has anything of note there";
    job->outlier = report;
    job->outlier_path = own->first->path;
    job->outlier_message =
        hs_arena_printf(&job->arena, "%s differs: %s holds %s%s, and %s.", who, own->first->path,
                        hs_bytes_label(hs_path_bytes(own)).text, nodes, usual);
}

struct hs_error *hs_job_report_init(struct hs_job_report *job, struct hs_report *const *reports, size_t count)
{
    uint64_t failures = hs_alloc_failures();
    *job = (struct hs_job_report){0};
    job->ranks.items = hs_arena_copy(&job->arena, reports, count, sizeof(struct hs_report *));
    for (size_t rank = 0; !job->ranks.items && rank < count; rank++)
        hs_report_destroy(reports[rank]);
    job->ranks.count = job->ranks.items ? count : 0;
    hs_vec_sort(&job->ranks, compare_ranks);
    HS_AUTO_FREE struct hs_path_totals *totals = hs_alloc(count, sizeof(*totals));
    if (!totals || !job->ranks.items)
        return hs_error_no_memory();

    for (size_t rank = 0; rank < count; rank++)
        hs_path_totals_init(&totals[rank], job->ranks.items[rank]);
    struct difference greatest = {0};
    for (size_t rank = 0; count > 1 && rank < count; rank++) {
        hs_vec_each (own, &totals[rank].totals) {
            if (hs_path_bytes(own) < NOTABLE_BYTES && own->graph_nodes < NOTABLE_GRAPH_NODES)
                continue;
            struct difference difference = compare_holder(job, totals, rank, own);
            if (difference.score > greatest.score)
                greatest = difference;
        }
    }
    if (greatest.score)
        name_outlier(job, &greatest);
    for (size_t rank = 0; rank < count; rank++)
        hs_path_totals_deinit(&totals[rank]);
    return hs_alloc_failures() == failures ? NULL : hs_error_no_memory();
}

void hs_job_report_deinit(struct hs_job_report *job)
{
    hs_vec_each (report, &job->ranks)
        hs_report_destroy(*report);
    hs_arena_deinit(&job->arena);
    *job = (struct hs_job_report){0};
}
