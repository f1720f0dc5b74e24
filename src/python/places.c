/* Points into the user's source: where a frame is, and where it changes a variable. */
#include "python/bytecode.h"
#include "python/code.h"
#include "python/dict.h"
#include "python/frame.h"
#include "python/values.h"

enum {
    LONGEST_PATH = 1024,
    MOST_CONSTANTS = 1 << 14,
    MOST_KEYWORDS = 64,
};

static const struct hs_py_type *type_of_node(const struct hs_python *python, hs_node node)
{
    const struct hs_type *type = node == HS_NO_NODE ? NULL : hs_graph_type(python->graph, node);
    return type && type->kind == HS_KIND_OBJECT ? type->info : NULL;
}

static hs_addr frame_of_node(struct hs_python *python, hs_node node)
{
    const struct hs_py_type *info = type_of_node(python, node);
    if (info && (info->body == HS_PY_BODY_FRAME || info->body == HS_PY_BODY_GENERATOR))
        return hs_py_frame_of(python, hs_graph_address(python->graph, node), info);
    bool is_running = node != HS_NO_NODE && hs_graph_kind(python->graph, node) == HS_KIND_FRAME;
    return is_running ? hs_graph_address(python->graph, node) : 0;
}

static hs_addr code_of_node(struct hs_python *python, hs_node node)
{
    const struct hs_py_fields *at = python->at;
    hs_addr frame = frame_of_node(python, node);
    if (frame)
        return hs_py_frame_code(python, frame);
    hs_addr object = type_of_node(python, node) ? hs_graph_address(python->graph, node) : 0;
    if (hs_py_is(python, object, HS_PY_BODY_METHOD))
        object = hs_py_get(python, object, at->method_function);
    if (hs_py_is(python, object, HS_PY_BODY_CACHE))
        object = hs_py_get(python, object, at->cache_function);
    if (hs_py_is(python, object, HS_PY_BODY_FUNCTION))
        object = hs_py_get(python, object, at->function_code);
    return hs_py_is(python, object, HS_PY_BODY_CODE) ? object : 0;
}

static const char *keep_path(struct hs_python *python, hs_addr str)
{
    struct hs_py_cache *cache = python->cache;
    /* A target that has a graph does not change. */
    const uint64_t *known = python->graph ? hs_map_find(&cache->paths, str) : NULL;
    if (known)
        return (const char *)(uintptr_t)*known; /* NOLINT(performance-no-int-to-ptr) */
    HS_AUTO_TEXT struct hs_text text = {0};
    if (!hs_python_append_str(python, str, LONGEST_PATH, &text))
        return NULL;
    const char *path = hs_arena_string(&cache->arena, hs_text_string(&text));
    if (python->graph)
        hs_map_set(&cache->paths, str, (uintptr_t)path);
    return path;
}

static void name_code(struct hs_python *python, hs_addr code, struct hs_code_place *place)
{
    HS_AUTO_TEXT struct hs_text name = {0};
    hs_py_append_code_name(python, code, &name);
    place->function = hs_arena_string(&python->cache->arena, hs_text_string(&name));
    place->file = keep_path(python, hs_py_get(python, code, python->at->code_file));
}

bool hs_python_code_place(struct hs_python *python, hs_addr code, uint64_t offset,
                          struct hs_code_place *place)
{
    if (!hs_py_is(python, code, HS_PY_BODY_CODE))
        return false;
    name_code(python, code, place);
    place->line = hs_py_line_at(python, code, offset);
    return true;
}

bool hs_python_place(struct hs_python *python, hs_node node, struct hs_code_place *place)
{
    *place = (struct hs_code_place){0};
    const struct hs_py_type *info = type_of_node(python, node);
    if (info && info->body == HS_PY_BODY_MODULE) {
        place->file =
            keep_path(python, hs_py_attribute(python, hs_graph_address(python->graph, node), "__file__"));
        return place->file;
    }
    hs_addr code = code_of_node(python, node);
    if (!code)
        return false;
    hs_addr frame = frame_of_node(python, node);
    name_code(python, code, place);
    place->line = frame ? hs_py_frame_line(python, frame)
                        : (int)hs_py_number(python, code, python->at->code_first_line);
    place->line = HS_MAX(place->line, 0);
    return true;
}

const char *hs_python_file(struct hs_python *python, hs_node node)
{
    hs_addr code = code_of_node(python, node);
    return code ? keep_path(python, hs_py_get(python, code, python->at->code_file)) : NULL;
}

int hs_python_line_changing(struct hs_python *python, hs_node node, const char *name, bool *changes)
{
    hs_addr code = code_of_node(python, node);
    *changes = false;
    return code ? hs_py_line_changing(python, code, name, changes) : 0;
}

hs_addr hs_python_parameter(struct hs_python *python, hs_node function, int64_t index)
{
    hs_addr code = code_of_node(python, function);
    if (!code)
        return 0;
    int64_t count = (int32_t)hs_py_number(python, code, python->at->code_parameter_count);
    index +=
        index < 0 ? count : hs_py_is(python, hs_graph_address(python->graph, function), HS_PY_BODY_METHOD);
    return index >= 0 && index < count ? hs_py_variable_name(python, code, (uint64_t)index) : 0;
}

bool hs_python_passes_keyword(struct hs_python *python, hs_node node, const char *keyword)
{
    hs_addr code = code_of_node(python, node);
    hs_addr constants = code ? hs_py_get(python, code, python->at->code_constants) : 0;
    /* A call's keywords are one constant tuple. */
    for (uint64_t index = 0; index < HS_MIN(hs_py_sequence_length(python, constants), MOST_CONSTANTS);
         index++) {
        hs_addr names = hs_py_sequence_item(python, constants, index);
        for (uint64_t place = 0; place < HS_MIN(hs_py_sequence_length(python, names), MOST_KEYWORDS); place++)
            if (hs_py_str_equals(python, hs_py_sequence_item(python, names, place), keyword))
                return true;
    }
    return false;
}
