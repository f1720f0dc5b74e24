/* Made-up reports for the rules to judge: a holder, its measures, and perhaps its growth. */
#pragma once

#include "findings/rules.h"
#include "support/unit.h"

#define MIB(count) HS_MEBIBYTES(count)
#define SUSPECT "train().suspect"

/* A report of 1 GiB resident, with one list at SUSPECT that has `measures`. It lasts until the next call. */
struct hs_report *made_up(struct hs_variable measures);
struct hs_holder *made_up_holder(struct hs_report *report);
/* Makes it the last of `looks` looks in a minute, over which the holder rose steadily by so much. */
struct hs_holder *made_up_growth(struct hs_report *report, int64_t looks, int64_t bytes, int64_t items);

/* Each runs the rules. `words` must be in the first finding's message or fix, or in the excuse's reason. */
void assert_accused(struct hs_report *report, const char *kind, const char *words);
void assert_excused(struct hs_report *report, const char *kind, const char *words);
void assert_no_rule_applies(struct hs_report *report);
