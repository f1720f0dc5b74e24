/*
 * What a rule works with. To add a rule, write a function that reads the report and its evidence, declare it
 * here, and list it in findings.c. Keep its thresholds at the top of its file, each with the reason for its
 * value. A false alarm costs trust, so a rule that sees its pattern in a job that may be healthy excuses it.
 */
#pragma once

#include <string.h>

#include "analysis/evidence/evidence.h"
#include "base/text.h"
#include "base/units.h"

#define HS_MEBIBYTES(count) ((int64_t)(count) * (int64_t)HS_MIB)
/* Nearly every job has something smaller than this that fits a pattern, so it needs no excuse. */
#define HS_WORTH_AN_EXCUSE HS_MEBIBYTES(1)

struct hs_judge {
    struct hs_report *report;
    const struct hs_evidence *evidence;
    HS_VEC(struct hs_finding) findings; /* of the rules so far */
    HS_VEC(struct hs_excuse) excuses;
    /* The running rule's kind, how many findings it may list, and how often it has accused. */
    const char *kind;
    size_t most_findings, accusations;
    bool is_symptom, grows; /* what its findings are marked with */
    int64_t unheld_growth;  /* host bytes that findings saw grow outside all holders */
    bool has_told_forecast;
};

/*
 * `holder` is NULL if no variable is to blame. `bytes` is what the fix would free, and `format` makes the
 * message. The strings are copied.
 */
void hs_accuse(struct hs_judge *judge, const struct hs_holder *holder, int64_t bytes, const char *fix,
               const char *format, ...) HS_PRINTF(5, 6);
/* `format` makes the reason: a sentence that says what was seen, and why it may be harmless. */
void hs_excuse(struct hs_judge *judge, const struct hs_holder *holder, const char *format, ...)
    HS_PRINTF(3, 4);

/* One cause gets one finding, so a rule that sees more of a known cause adds a sentence to that finding. */
void hs_extend_finding(struct hs_judge *judge, struct hs_finding *finding, const char *format, ...)
    HS_PRINTF(3, 4);

/* The first finding of that kind so far, or NULL. */
struct hs_finding *hs_finding_of_kind(const struct hs_judge *judge, const char *kind);
/* The finding that says what is wrong with the holder at `path`, or NULL. Side effects of it do not count. */
struct hs_finding *hs_cause_at(const struct hs_judge *judge, const char *path);
/* These give NULL if there is none at `path`. */
const struct hs_holder *hs_holder_at(const struct hs_report *report, const char *path);
const struct hs_variable *hs_variable_at(const struct hs_judge *judge, const char *path);
/* Tensor bytes on all devices, and host bytes. */
int64_t hs_holder_bytes(const struct hs_report *report, const struct hs_holder *holder);
/* What it takes of one device's memory. Host bytes count under "cpu". */
int64_t hs_holder_bytes_on(const struct hs_report *report, const struct hs_holder *holder,
                           const char *device);

/* Whether a row is of native memory that no Python object keeps. */
bool hs_is_nameless_native(const struct hs_judge *judge, const struct hs_holder *row);
/* Whether a part of resident memory is outside all holders. Mapped files are not: the kernel can drop them.
 */
bool hs_part_has_no_holder(const struct hs_resident_part *part);

/* Rules on one variable. */
void hs_rule_native_cycle(struct hs_judge *judge, const struct hs_variable *variable);
void hs_rule_garbage_cycle(struct hs_judge *judge, const struct hs_variable *variable);
void hs_rule_traceback(struct hs_judge *judge, const struct hs_variable *variable);
void hs_rule_stale_optimizer_state(struct hs_judge *judge, const struct hs_variable *variable);
void hs_rule_gradient_graph(struct hs_judge *judge, const struct hs_variable *variable);
void hs_rule_kept_graphs(struct hs_judge *judge, const struct hs_variable *variable);
void hs_rule_chained_graph(struct hs_judge *judge, const struct hs_variable *variable);
void hs_rule_pinning_views(struct hs_judge *judge, const struct hs_variable *variable);
void hs_rule_running_profiler(struct hs_judge *judge, const struct hs_variable *variable);
void hs_rule_lost_blocks(struct hs_judge *judge, const struct hs_variable *variable);

/* Rules on the whole process. */
void hs_rule_leaked_references(struct hs_judge *judge);
void hs_rule_malloc_free(struct hs_judge *judge);
void hs_rule_worker_copies(struct hs_judge *judge);
void hs_rule_open_files(struct hs_judge *judge);
void hs_rule_piling_workers(struct hs_judge *judge);
void hs_rule_growth(struct hs_judge *judge);
void hs_rule_climb(struct hs_judge *judge);
/* It runs last, because it replaces the findings of all other rules. */
void hs_rule_per_call(struct hs_judge *judge);

/* Whether it fills and empties with a step: a model, an optimizer's state, one step's graph. NULL is not. */
bool hs_is_working_set(const struct hs_variable *variable);
/* What to do about native memory that grows and that no variable keeps. `row` leads it, or is NULL. */
const char *hs_native_growth_fix(const struct hs_native_row *row);
/* Whether oneDNN has cached more kernels than fixed input shapes would need. */
bool hs_has_kernels_of_many_shapes(const struct hs_malloc_holes *holes);
/* Whether a row's growth is in a finding, or is of a kind that stops by itself. */
bool hs_growth_is_accounted_for(const struct hs_judge *judge, const struct hs_holder *row);
/* Appends "grew by 1.0 GiB in 30 s, or 2.0 GiB a minute." */
void hs_append_growth(const struct hs_growth *growth, int64_t bytes, struct hs_text *message);
/* Adds growth that no holder counts to the forecast. If no finding has given that yet, appends it. */
void hs_forecast_host(struct hs_judge *judge, int64_t bytes, struct hs_text *message);
/* Fills in report->conclusion, once the findings are in the report. */
void hs_conclude(struct hs_report *report);
void hs_conclude_per_call(struct hs_report *report);
