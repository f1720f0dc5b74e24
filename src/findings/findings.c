#include "findings/findings.h"

#include "findings/advice.h"
#include "findings/gpu/rules.h"
#include "findings/savings.h"

/* More findings of one kind than this teach the reader nothing new. */
enum {
    MOST_ON_VARIABLES = 3
};

/*
 * Every rule, in the order in which they run. A rule judges one variable at a time, or the whole process. The
 * first rule that accuses a variable has the last word on it, so the more particular causes come first.
 */
static const struct rule {
    const char *kind;
    void (*judge_variable)(struct hs_judge *, const struct hs_variable *);
    void (*judge_process)(struct hs_judge *);
    bool grows;      /* its findings are of growth between looks */
    bool is_symptom; /* they often follow from another finding, so they are listed after the others */
} rules[] = {
    {"cycle-native", .judge_variable = hs_rule_native_cycle},
    {"cycle-garbage", .judge_variable = hs_rule_garbage_cycle},
    {"traceback-frames", .judge_variable = hs_rule_traceback},
    {"optimizer-stale-state", .judge_variable = hs_rule_stale_optimizer_state},
    {"graph-chain", .judge_variable = hs_rule_gradient_graph},
    {"graph-kept", .judge_variable = hs_rule_kept_graphs},
    {"graph-chain", .judge_variable = hs_rule_chained_graph},
    {"view-pins-storage", .judge_variable = hs_rule_pinning_views},
    {"profiler-running", .judge_variable = hs_rule_running_profiler},
    {"native-lost", .judge_variable = hs_rule_lost_blocks},
    {"references-leaked", .judge_process = hs_rule_leaked_references},
    {"worker-copies", .judge_process = hs_rule_worker_copies},
    {"workers-pile-up", .judge_process = hs_rule_piling_workers, .grows = true},
    {"files-left-open", .judge_process = hs_rule_open_files},
    {"gpu-stale-holder", .judge_process = hs_rule_gpu_stale_holder},
    {"gpu-results-kept", .judge_process = hs_rule_gpu_results_kept},
    {"gpu-other-process", .judge_process = hs_rule_gpu_other_process},
    {"gpu-other-library", .judge_process = hs_rule_gpu_other_library},
    {"gpu-pending-frees", .judge_process = hs_rule_gpu_pending_frees},
    {"gpu-fragmented", .judge_process = hs_rule_gpu_fragmented},
    {"gpu-huge-request", .judge_process = hs_rule_gpu_huge_request},
    {"gpu-activations", .judge_process = hs_rule_gpu_activations},
    {"gpu-model-state", .judge_process = hs_rule_gpu_model_state},
    {"gpu-large-tensors", .judge_process = hs_rule_gpu_large_tensors},
    {"pinned-cache", .judge_process = hs_rule_pinned_cache},
    {"growth", .judge_process = hs_rule_growth, .grows = true},
    {"malloc-free", .judge_process = hs_rule_malloc_free, .is_symptom = true},
    {"growth", .judge_process = hs_rule_climb, .grows = true},
    {"grows-per-call", .judge_process = hs_rule_per_call},
};

const char *hs_finding_kind(size_t index)
{
    for (size_t rule = 0; rule < HS_COUNT(rules); rule++) {
        bool is_new = true;
        for (size_t earlier = 0; earlier < rule; earlier++)
            is_new &= strcmp(rules[earlier].kind, rules[rule].kind) != 0;
        if (is_new && !index--)
            return rules[rule].kind;
    }
    return NULL;
}

bool hs_finding_is_of_kind(const struct hs_finding *finding, const char *kind)
{
    return strcmp(finding->kind, kind) == 0 || (finding->grows && strcmp(kind, "growth") == 0);
}

static void run_rule(struct hs_judge *judge, const struct rule *rule, bool *is_accused)
{
    judge->kind = rule->kind;
    judge->grows = rule->grows;
    judge->is_symptom = rule->is_symptom;
    judge->accusations = 0;
    judge->most_findings = rule->judge_variable ? MOST_ON_VARIABLES : SIZE_MAX;
    if (rule->judge_process)
        rule->judge_process(judge);
    for (size_t index = 0; rule->judge_variable && index < judge->evidence->variables.count; index++) {
        size_t before = judge->accusations;
        if (!is_accused[index])
            rule->judge_variable(judge, &judge->evidence->variables.items[index]);
        is_accused[index] |= judge->accusations > before;
    }
}

static bool comes_before(const struct hs_finding *a, const struct hs_finding *b)
{
    return a->is_symptom != b->is_symptom ? b->is_symptom : a->bytes > b->bytes;
}

/* Causes come before symptoms, and then the most bytes first. Equals stay in the order of their rules. */
static void order_findings(struct hs_finding *findings, size_t count)
{
    for (size_t next = 1; next < count; next++) {
        struct hs_finding finding = findings[next];
        size_t place = next;
        for (; place && comes_before(&finding, &findings[place - 1]); place--)
            findings[place] = findings[place - 1];
        findings[place] = finding;
    }
}

struct hs_error *hs_findings_make(struct hs_report *report)
{
    static const struct hs_evidence none;
    uint64_t failures = hs_alloc_failures();
    struct hs_judge judge = {.report = report, .evidence = report->evidence ? report->evidence : &none};
    HS_AUTO_FREE bool *is_accused = hs_alloc(judge.evidence->variables.count + 1, sizeof(*is_accused));
    for (size_t index = 0; is_accused && index < HS_COUNT(rules); index++)
        run_rule(&judge, &rules[index], is_accused);
    hs_advise(&judge);
    order_findings(judge.findings.items, judge.findings.count);
    hs_gpu_give_verdict(&judge);
    hs_list_copy(&report->arena, &report->findings, &judge.findings);

    /* One rule's excuse would only confuse beside another's finding on the same variable. */
    HS_AUTO_VEC HS_VEC(struct hs_excuse) standing = {0};
    hs_vec_each (excuse, &judge.excuses)
        if (!*excuse->path || !hs_cause_at(&judge, excuse->path) || strcmp(excuse->kind, "growth") == 0)
            hs_vec_push(&standing, *excuse);
    hs_list_copy(&report->arena, &report->excused, &standing);
    hs_vec_deinit(&judge.findings);
    hs_vec_deinit(&judge.excuses);
    hs_savings_estimate(report);
    (report->per_call ? hs_conclude_per_call : hs_conclude)(report);
    return hs_alloc_failures() == failures ? NULL : hs_error_no_memory();
}
