#include "analysis/path.h"

void hs_path_step_print(enum hs_path_kind kind, const char *name, struct hs_text *text)
{
    static const char *const around[][2] = {
        [HS_PATH_SILENT] = {"", ""},     [HS_PATH_ROOT] = {"", ""},
        [HS_PATH_ATTRIBUTE] = {".", ""}, [HS_PATH_CLOSURE] = {".<closure>.", ""},
        [HS_PATH_KEY] = {"[", "]"},      [HS_PATH_DICT_KEY] = {".__dict__[", "]"},
        [HS_PATH_INDEX] = {"[", "]"},    [HS_PATH_UNNAMED] = {".<", ">"}};
    hs_text_printf(text, "%s%s%s", around[kind][0], name, around[kind][1]);
}

struct hs_path_step hs_path_step_make(struct hs_arena *arena, enum hs_path_kind kind, const char *name)
{
    HS_AUTO_TEXT struct hs_text text = {0};
    hs_path_step_print(kind, name, &text);
    return (struct hs_path_step){kind, hs_arena_string(arena, name),
                                 hs_arena_string(arena, hs_text_string(&text))};
}

struct hs_path hs_path_extend(struct hs_arena *arena, struct hs_path path, struct hs_path_step step)
{
    struct hs_path_step *items = step.kind ? hs_arena_alloc(arena, path.count + 1, sizeof(step)) : NULL;
    for (size_t index = 0; items && index <= path.count; index++)
        items[index] = index < path.count ? path.items[index] : step;
    return items ? (struct hs_path){items, path.count + 1} : path;
}

struct hs_path hs_path_copy(struct hs_arena *arena, struct hs_path path)
{
    struct hs_path copy = {0};
    for (size_t index = 0; index < path.count; index++)
        copy = hs_path_extend(arena, copy,
                              hs_path_step_make(arena, path.items[index].kind, path.items[index].name));
    return copy;
}

const char *hs_path_print(struct hs_arena *arena, struct hs_path path)
{
    HS_AUTO_TEXT struct hs_text text = {0};
    for (size_t index = 0; index < path.count; index++)
        hs_text_append(&text, path.items[index].text);
    return hs_arena_string(arena, hs_text_string(&text));
}
