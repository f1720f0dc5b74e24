/*
 * What to do about a leak in a library's object. A rule says that something is kept; the class that keeps it
 * says how to stop that. The knowledge is the table in advice_table.c, and it applies to any rule's findings.
 */
#pragma once

#include "findings/rules.h"

enum {
    HS_MOST_CLUES = 6
};

/* What an entry looks for. `name` and `attribute` are fnmatch patterns; a NULL attribute matches any. */
struct hs_clue {
    enum hs_relation relation;
    const char *name, *attribute;
};

struct hs_advice {
    /* The finding's `advice` in the JSON. The program of this name in fixtures/advice proves the entry. */
    const char *name;
    struct hs_clue clues[HS_MOST_CLUES]; /* any one of them is enough */
    const char *kind; /* in place of clues: the kind of a finding whose rule has identified the library */
    const char *path; /* a pattern for holders that no class gives away, such as the interpreter's tables */
    const char *also_explains; /* a kind of finding, besides growth, that a class which multiplies explains */
    const char *text;
    bool keeps_fix; /* the clue does not settle the cause, so the rule's own fix follows the text */
};

/* The first entry that matches is used. The table ends with a zeroed entry. */
extern const struct hs_advice hs_advice_table[];

/* Rewrites the fix of each of the judge's findings that an entry matches. */
void hs_advise(struct hs_judge *judge);
