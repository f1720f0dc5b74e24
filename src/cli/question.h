/* One question to an inspector, in the words of a command line. gdb and `heapscope query` ask these. */
#pragma once

#include "inspection/inspection.h"

struct hs_question {
    int count;
    char **words;       /* report, show PATH or why ADDRESS, with a report's options; it ends in NULL */
    bool allows_colour; /* without --color */
    const struct hs_progress *progress;
};

/* Appends the answer to `out`, unless -o names a file. `report` gets the report that was rendered. */
struct hs_error *hs_question_answer(const struct hs_question *question, struct hs_inspector *inspector,
                                    struct hs_text *out, const struct hs_report **report);
