/* What the files of this folder share while they measure. Each fills its own part of every variable. */
#pragma once

#include "analysis/evidence/evidence.h"
#include "analysis/holders/holders.h"

enum {
    HS_SMALL_VIEW_SHARE = 4 /* views of more than a quarter of a buffer are not small */
};

/* A variable, and where it is in the heap. */
struct hs_surveyed {
    struct hs_variable measures;
    uint32_t place;
    hs_node node;
    hs_node code; /* what fills it, if it keeps several graphs; or HS_NO_NODE */
    hs_nodes autograd_nodes;
    size_t most_compared; /* how far a comparison of its graphs goes, in nodes */
};

struct hs_survey {
    const struct hs_heap *heap;
    const struct hs_places *places;
    struct hs_report *report;
    HS_VEC(struct hs_surveyed) variables;
    struct hs_surveyed **variable_of_row; /* NULL for a small row */
};

/* The variable that holds `node`, or NULL. */
static inline struct hs_surveyed *hs_survey_owner(const struct hs_survey *survey, hs_node node)
{
    return survey->variable_of_row[survey->heap->holder_of[node]];
}

void hs_survey_graphs(const struct hs_survey *survey);
void hs_survey_sampling(const struct hs_survey *survey); /* after the graphs */
void hs_survey_cycles(const struct hs_survey *survey);
void hs_survey_native(const struct hs_survey *survey);
void hs_survey_views(const struct hs_survey *survey);
void hs_survey_classes(const struct hs_survey *survey);
