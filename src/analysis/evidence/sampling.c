/*
 * Tells whether a variable is filled by code that samples actions. A policy's episode and an evaluation
 * without no_grad keep graphs of the same shape, and only the code that made them differs.
 */
#include "analysis/evidence/survey.h"

/* These are torch's and numpy's names, never the user's. */
static const char *const SAMPLERS[] = {".sample", ".rsample", ".multinomial", ".choice", NULL};
static const char *const LOG_PROBABILITIES[] = {".log_prob", ".gather", ".log", NULL};

static bool mentions(const struct hs_heap *heap, hs_node code, const char *name)
{
    bool changes = false;
    return code != HS_NO_NODE && hs_python_line_changing(heap->python, code, name, &changes);
}

static bool mentions_any(const struct hs_heap *heap, hs_node code, const char *const *names)
{
    for (; *names; names++)
        if (mentions(heap, code, *names))
            return true;
    return false;
}

static void credit_sampler(const struct hs_survey *survey, hs_node sampler, const char *function)
{
    const char *name = strrchr(function, '.') ? strrchr(function, '.') + 1 : function;
    bool is_policy = mentions_any(survey->heap, sampler, LOG_PROBABILITIES);
    hs_vec_each (variable, &survey->variables) {
        struct hs_kept_graphs *graphs = &variable->measures.graphs;
        if (graphs->outputs < 2 || graphs->freed)
            continue;
        bool is_called = sampler == variable->code || mentions(survey->heap, variable->code, name);
        /* A policy's forward() is called without its name, so any policy may have made a log-probability. */
        graphs->is_sampled |=
            graphs->ends_in_log_probability ? is_called || is_policy : is_called && is_policy;
    }
}

void hs_survey_sampling(const struct hs_survey *survey)
{
    const struct hs_heap *heap = survey->heap;
    bool is_wanted = false;
    hs_vec_each (variable, &survey->variables) {
        const struct hs_kept_graphs *graphs = &variable->measures.graphs;
        if (!graphs->are_separate || graphs->freed || graphs->parameter_uses < 2)
            continue;
        is_wanted = true;
        if (mentions_any(heap, variable->code, SAMPLERS))
            credit_sampler(survey, variable->code, "<its own code>");
    }
    for (hs_node node = 0; is_wanted && node < heap->graph.nodes.count; node++) {
        enum hs_role role = hs_heap_role(heap, node);
        struct hs_code_place place = {0};
        if ((role == HS_ROLE_FUNCTION || role == HS_ROLE_FRAME || role == HS_ROLE_GENERATOR) &&
            hs_is_users_file(hs_python_file(heap->python, node)) && mentions_any(heap, node, SAMPLERS) &&
            hs_python_place(heap->python, node, &place) && place.function)
            credit_sampler(survey, node, place.function);
    }
}
