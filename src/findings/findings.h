/*
 * The one stage that judges. It runs after all measuring, and reads nothing but the report, so it works when
 * the heaps are gone. Each rule either does not apply, accuses, or excuses with its reason. findings.c lists
 * the rules, and rules.h says how to write one.
 */
#pragma once

#include "analysis/report.h"

/*
 * Fills in the report's findings, excuses and conclusion; and, after several looks, which growth is steady
 * and how long memory will last. It replaces what an earlier call gave, so call it again once growth is
 * measured.
 */
struct hs_error *hs_findings_make(struct hs_report *report);
/* Each kind of finding in turn, from index 0, and then NULL. */
const char *hs_finding_kind(size_t index);
/* A cause that was seen to grow is one finding, which counts as "growth" too. */
bool hs_finding_is_of_kind(const struct hs_finding *finding, const char *kind);
