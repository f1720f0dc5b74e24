/* Finds the Python object that stands for each open file, child process and thread. */
#pragma once

#include "analysis/report.h"
#include "python/python.h"

struct hs_resource {
    enum hs_resource_kind kind;
    hs_node node;   /* the object that stands for it, or HS_NO_NODE */
    uint32_t place; /* the variable that holds that object; set by hs_holders_find */
    int64_t bytes;
    const char *name; /* raw */
};
typedef HS_VEC(struct hs_resource) hs_resources;

/* Call it once the walk is complete. */
void hs_resources_find(const struct hs_target *target, struct hs_python *python, const struct hs_graph *graph,
                       hs_resources *resources);
