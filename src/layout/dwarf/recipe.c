#include "layout/dwarf/recipe.h"

#include <fnmatch.h>
#include <string.h>

static struct hs_error *read_line(struct hs_recipe *recipe, char *line)
{
    static const char *const verbs[HS_RECIPE_VERB_COUNT] = {
        [HS_RECIPE_TYPE] = "type",     [HS_RECIPE_DERIVED] = "derived",   [HS_RECIPE_FOLLOW] = "follow",
        [HS_RECIPE_OPAQUE] = "opaque", [HS_RECIPE_CONSTANT] = "constant", [HS_RECIPE_MACRO] = "macro",
        [HS_RECIPE_TABLE] = "table",
    };
    char *rest;
    const char *word = strtok_r(line, " ", &rest);
    if (!word || *word == '#')
        return NULL;
    for (size_t verb = 0; verb < HS_COUNT(verbs); verb++) {
        if (strcmp(word, verbs[verb]) != 0)
            continue;
        while ((word = strtok_r(NULL, " ", &rest)))
            if (!hs_vec_push(&recipe->patterns[verb], word))
                return hs_error_no_memory();
        return NULL;
    }
    return hs_error_new(HS_ERROR_CORRUPT, "a list of root types has the unknown verb \"%s\"", word);
}

struct hs_error *hs_recipe_init(struct hs_recipe *recipe, const char *text)
{
    *recipe = (struct hs_recipe){.text = hs_strdup(text)};
    if (!recipe->text)
        return hs_error_no_memory();
    for (char *rest = recipe->text; rest;)
        HS_TRY(read_line(recipe, strsep(&rest, "\n")));
    return NULL;
}

void hs_recipe_deinit(struct hs_recipe *recipe)
{
    for (size_t verb = 0; verb < HS_RECIPE_VERB_COUNT; verb++)
        hs_vec_deinit(&recipe->patterns[verb]);
    hs_free(recipe->text);
    recipe->text = NULL;
}

bool hs_recipe_matches(const struct hs_recipe *recipe, enum hs_recipe_verb verb, const char *name)
{
    hs_vec_each (pattern, &recipe->patterns[verb]) {
        /* Most patterns fail on their first letter, and fnmatch is slow to start. */
        bool may_match = **pattern == *name || **pattern == '*' || **pattern == '?' || **pattern == '[';
        if (may_match && fnmatch(*pattern, name, 0) == 0)
            return true;
    }
    return false;
}
