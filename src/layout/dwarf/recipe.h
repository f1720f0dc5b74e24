/* What to distil from a package: the lines of layouts/probes/PACKAGE.roots, each a verb and shell patterns.
 */
#pragma once

#include "base/error.h"
#include "base/vec.h"

enum hs_recipe_verb {
    HS_RECIPE_TYPE,     /* these types, and all that they contain or own */
    HS_RECIPE_DERIVED,  /* every class that derives from these */
    HS_RECIPE_FOLLOW,   /* these types too, where a raw pointer leads to them */
    HS_RECIPE_OPAQUE,   /* only the size of these types */
    HS_RECIPE_CONSTANT, /* these enumerators and constant variables */
    HS_RECIPE_MACRO,    /* these macros, as HEADER:NAME; only a probe has them */
    HS_RECIPE_TABLE,    /* these arrays of bytes, as constants NAME[INDEX]; only a probe has them */
    HS_RECIPE_VERB_COUNT,
};

/* A probe turns the macro NAME into an enumerator with this prefix. */
#define HS_MACRO_PREFIX "heapscope_macro_"

struct hs_recipe {
    hs_strings patterns[HS_RECIPE_VERB_COUNT];
    char *text;
};

/* Call deinit whatever this gives. */
struct hs_error *hs_recipe_init(struct hs_recipe *recipe, const char *text);
void hs_recipe_deinit(struct hs_recipe *recipe);
bool hs_recipe_matches(const struct hs_recipe *recipe, enum hs_recipe_verb verb, const char *name);
