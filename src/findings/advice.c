#include "findings/advice.h"

#include <fnmatch.h>

static bool fits(const char *pattern, const char *name)
{
    return !pattern || (name && fnmatch(pattern, name, 0) == 0);
}

static bool has_trait(const struct hs_variable *variable, const struct hs_clue *clue)
{
    hs_vec_each (trait, &variable->traits)
        if (trait->relation == clue->relation && fits(clue->name, trait->name) &&
            fits(clue->attribute, trait->attribute))
            return true;
    return false;
}

static bool is_multiplying(const struct hs_evidence *evidence, const char *pattern)
{
    hs_vec_each (class, &evidence->classes)
        if (class->rises && fits(pattern, class->name))
            return true;
    return false;
}

static bool also_explains(const struct hs_advice *advice, const struct hs_finding *finding)
{
    return advice->also_explains && strcmp(advice->also_explains, finding->kind) == 0;
}

/* A fact about the whole process explains only growth that none of the user's variables holds. */
static bool has_clue(const struct hs_judge *judge, const struct hs_finding *finding,
                     const struct hs_variable *variable, const struct hs_advice *advice, size_t index)
{
    const struct hs_clue *clue = &advice->clues[index];
    bool is_unowned_growth =
        strcmp(finding->kind, "growth") == 0 && (variable ? !variable->is_users : !*finding->path);
    if (clue->relation == HS_MULTIPLIES)
        return (is_unowned_growth || also_explains(advice, finding)) &&
               is_multiplying(judge->evidence, clue->name);
    return variable && has_trait(variable, clue);
}

static const struct hs_advice *advice_for(const struct hs_judge *judge, const struct hs_finding *finding)
{
    const struct hs_variable *variable = hs_variable_at(judge, finding->path);
    for (const struct hs_advice *advice = hs_advice_table; advice->name; advice++) {
        if ((advice->kind && strcmp(advice->kind, finding->kind) == 0) ||
            (advice->path && fits(advice->path, finding->path)))
            return advice;
        for (size_t index = 0; index < HS_MOST_CLUES && advice->clues[index].name; index++)
            if (has_clue(judge, finding, variable, advice, index))
                return advice;
    }
    return NULL;
}

void hs_advise(struct hs_judge *judge)
{
    hs_vec_each (finding, &judge->findings) {
        const struct hs_advice *advice = finding->knows_cause ? NULL : advice_for(judge, finding);
        if (!advice)
            continue;
        /* Only the fix for plain growth is generic. One for kept graphs, say, is needed as well. */
        const struct hs_finding *cause = hs_cause_at(judge, finding->path);
        bool is_generic =
            strcmp(finding->kind, "growth") == 0 && (!*finding->path || strcmp(cause->kind, "growth") == 0);
        finding->advice = advice->name;
        if (advice->keeps_fix && strcmp(finding->kind, "view-pins-storage") == 0)
            continue;
        finding->fix = advice->kind || also_explains(advice, finding) || (is_generic && !advice->keeps_fix)
                           ? advice->text
                           : hs_arena_printf(&judge->report->arena, "%s %s", advice->text, finding->fix);
    }
}
