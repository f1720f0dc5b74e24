/*
 * Folds records into the long container that has them. A data set in memory is millions of small dicts, lists
 * and tuples, and as nodes they would be most of the graph.
 *
 * A record is an exact dict, list or tuple with one reference, that leads to nothing but records and small
 * leaves. No path names it and nothing else can keep it, so its bytes can be the container's, and its edges
 * to shared leaves can start there. Every figure stays the same. What is lost is the way to one record, so
 * folding is for reports, and not for questions.
 *
 * A stale or borrowed pointer may lead to a record too. Such edges wait until the folding is over.
 */
#pragma once

#include "python/folding.h"

void hs_py_folding_begin(struct hs_py_folding *folding, const struct hs_python *python,
                         const struct hs_part *part);
/* Folds `item` into the owner. False, with nothing added, if it is no record. */
bool hs_py_fold(struct hs_py_folding *folding, struct hs_python *python, hs_addr item);
void hs_py_folding_end(struct hs_py_folding *folding, struct hs_python *python);
