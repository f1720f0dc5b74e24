#include "native/numpy.h"

#include <inttypes.h>

#include "layout/accessor.h"
#include "layout/store.h"
#include "target/modules.h"

enum {
    MOST_DIMENSIONS = 64,
    MOST_SHOWN_DIMENSIONS = 8,
    MOST_REFERENCES = 1 << 20,
    LONGEST_VERSION = 32,
    LONGEST_TYPE_NAME = 64,
    WORD = sizeof(hs_addr),
};

struct hs_numpy {
    struct hs_target *target;
    struct hs_python *python;
    struct hs_graph *graph;
    struct hs_layout *layout;
    hs_addr array_type, format_type; /* numpy.ndarray and numpy.dtype */
    struct hs_accessor data, dimension_count, dimensions, strides, base, format, flags;
    struct hs_accessor format_kind, format_scalar, format_flags, format_item_size;
    struct hs_accessor type_name, type_size, object_references, object_type;
    int64_t owns_data, has_references;
};

struct array {
    hs_addr data, dimensions, format;
    uint64_t dimension_count, item_size;
    uint64_t size; /* of its own elements */
    bool owns_data, has_references;
};

static bool read_array(const struct hs_numpy *numpy, struct hs_cursor *cursor, hs_addr object,
                       struct array *array)
{
    *array = (struct array){.data = hs_get(cursor, object, numpy->data),
                            .dimensions = hs_get(cursor, object, numpy->dimensions),
                            .format = hs_get(cursor, object, numpy->format),
                            .dimension_count = hs_get(cursor, object, numpy->dimension_count)};
    array->size = array->item_size = hs_get(cursor, array->format, numpy->format_item_size);
    if (array->dimension_count > MOST_DIMENSIONS || !hs_get(cursor, array->format, numpy->format_kind))
        return false;
    for (uint64_t axis = 0; axis < array->dimension_count; axis++) {
        uint64_t length = 0;
        if (!hs_read_u64(cursor->memory, array->dimensions + axis * WORD, &length) ||
            __builtin_mul_overflow(array->size, length, &array->size))
            return false;
    }
    array->owns_data =
        (hs_get(cursor, object, numpy->flags) & (uint64_t)numpy->owns_data) && array->data && array->size;
    array->has_references =
        hs_get(cursor, array->format, numpy->format_flags) & (uint64_t)numpy->has_references;
    return array->size < HS_ADDRESS_LIMIT || !array->owns_data;
}

/* A buffer that an array owns has no gaps, whatever its order. */
static void link_items(const struct hs_numpy *numpy, struct hs_python *python, hs_node node,
                       const struct array *array)
{
    struct hs_graph *graph = hs_python_graph(python);
    struct hs_cursor cursor = {.memory = &numpy->target->memory};
    /* Only its dtype knows where a record's objects are, so each aligned word is linked as a guess. */
    bool is_record = hs_get(&cursor, array->format, numpy->format_kind) != 'O';
    hs_addr item = 0;
    for (uint64_t index = 0; index < array->size / WORD; index++) {
        if (!hs_graph_admit_items(graph, 1) ||
            !hs_read_u64(&numpy->target->memory, array->data + index * WORD, &item)) {
            if (!hs_graph_defer(graph))
                hs_warn(&numpy->target->warnings,
                        "The items of an array of objects could not be read. What they "
                        "hold may be missing from its holder's figures.");
            return;
        }
        hs_edge_label label =
            array->dimension_count == 1 ? hs_edge(HS_EDGE_INDEX, index) : hs_edge(HS_EDGE_MEMBER, 0);
        hs_python_link(python, node, item, is_record ? hs_edge(HS_EDGE_MEMBER, 0) | HS_EDGE_GUESSED : label);
    }
}

static struct hs_range data_of(const struct array *array)
{
    return (struct hs_range){array->data, array->data + array->size};
}

static void visit_array(void *context, struct hs_python *python, hs_node node, hs_addr object)
{
    const struct hs_numpy *numpy = context;
    struct hs_graph *graph = hs_python_graph(python);
    struct hs_cursor cursor = {.memory = &numpy->target->memory};
    struct array array;
    bool is_read = read_array(numpy, &cursor, object, &array);
    hs_python_link(python, node, hs_get(&cursor, object, numpy->base), hs_edge_field("base"));
    if (!is_read || (array.owns_data && !hs_target_is_mapped(numpy->target, data_of(&array)))) {
        if (!hs_graph_defer(graph))
            hs_warn(&numpy->target->warnings,
                    "The array at 0x%" PRIx64
                    " was unreadable, or was being changed. Its buffer is not counted.",
                    object);
        return;
    }
    hs_python_link(python, node, array.format, HS_EDGE_INTERNAL);
    /* Its strides follow its dimensions. */
    hs_graph_add_block(graph, node, array.dimensions, 2 * array.dimension_count * WORD, HS_BLOCK_PYTHON);
    if (!array.owns_data)
        return;
    hs_graph_add_block(graph, node, array.data, array.size, HS_BLOCK_ARRAY);
    if (array.has_references)
        link_items(numpy, python, node, &array);
}

static struct hs_error *check_layout(void *context, const struct hs_layout *layout)
{
    struct hs_numpy *numpy = context;
    const char *array = "PyArrayObject_fields";
    const char *format =
        hs_layout_shape(layout, "_PyArray_DescrNumPy2") ? "_PyArray_DescrNumPy2" : "PyArray_Descr";
    const struct hs_layout *python = hs_python_layout(numpy->python);
    const struct {
        const struct hs_layout *layout;
        const char *shape, *member;
        struct hs_accessor *field;
    } wanted[] = {
        {layout, array, "data", &numpy->data},
        {layout, array, "nd", &numpy->dimension_count},
        {layout, array, "dimensions", &numpy->dimensions},
        {layout, array, "strides", &numpy->strides},
        {layout, array, "base", &numpy->base},
        {layout, array, "descr", &numpy->format},
        {layout, array, "flags", &numpy->flags},
        {layout, format, "kind", &numpy->format_kind},
        {layout, format, "typeobj", &numpy->format_scalar},
        {layout, format, "flags", &numpy->format_flags},
        {layout, format, "elsize", &numpy->format_item_size},
        {python, "PyObject", "ob_refcnt|ob_ref_local", &numpy->object_references},
        {python, "PyObject", "ob_type", &numpy->object_type},
        {python, "PyTypeObject", "tp_name", &numpy->type_name},
        {python, "PyTypeObject", "tp_basicsize", &numpy->type_size},
    };
    for (size_t row = 0; row < HS_COUNT(wanted); row++) {
        *wanted[row].field = hs_accessor_named(wanted[row].layout, wanted[row].shape, wanted[row].member);
        if (!wanted[row].field->is_present)
            return hs_error_new(HS_ERROR_UNSUPPORTED, "the layout lacks %s.%s", wanted[row].shape,
                                wanted[row].member);
    }
    if (!hs_layout_constant(layout, "NPY_ARRAY_OWNDATA", &numpy->owns_data) ||
        !hs_layout_constant(layout, "NPY_ITEM_REFCOUNT", &numpy->has_references))
        return hs_error_new(HS_ERROR_UNSUPPORTED, "the layout lacks numpy's flags");
    /* Numpy 2 widened a dtype's flags and item size, and added to its end. */
    const struct hs_shape *legacy = hs_layout_shape(layout, "_PyArray_LegacyDescr");
    struct hs_cursor cursor = {.memory = &numpy->target->memory};
    uint64_t size = hs_get(&cursor, numpy->format_type, numpy->type_size);
    if (size != hs_layout_shape(layout, format)->size && !(legacy && size == legacy->size))
        return hs_error_new(HS_ERROR_UNSUPPORTED,
                            "a dtype has %" PRIu64 " bytes in the process, unlike in the layout", size);
    return NULL;
}

static hs_addr find_global(struct hs_python *python, const char *name)
{
    hs_addr found = hs_python_global(python, "numpy._core._multiarray_umath", name);
    return found ? found : hs_python_global(python, "numpy.core._multiarray_umath", name);
}

static struct hs_error *find_layout(struct hs_numpy *numpy, const struct hs_module *module)
{
    HS_AUTO_TEXT struct hs_text version = {0};
    hs_python_append_str(numpy->python, hs_python_global(numpy->python, "numpy", "__version__"),
                         LONGEST_VERSION, &version);
    struct hs_layout_request request = {.package = "numpy",
                                        .version = version.count ? hs_text_string(&version) : NULL,
                                        .module = module,
                                        .object_header_size = hs_python_header_size(numpy->python),
                                        .check = check_layout,
                                        .context = numpy};
    HS_TRY(hs_layout_find(numpy->target, &request, NULL, &numpy->layout));
    return check_layout(numpy, numpy->layout);
}

struct hs_error *hs_numpy_open(struct hs_target *target, struct hs_python *python, struct hs_graph *graph,
                               struct hs_numpy **numpy)
{
    *numpy = NULL;
    const struct hs_module *module = hs_module_named(target, "_multiarray_umath");
    hs_addr format_type = module ? find_global(python, "dtype") : 0;
    if (!format_type)
        return NULL;
    struct hs_numpy *opened = hs_alloc(1, sizeof(*opened));
    if (!opened)
        return hs_error_no_memory();
    *opened = (struct hs_numpy){.target = target,
                                .python = python,
                                .graph = graph,
                                .format_type = format_type,
                                .array_type = find_global(python, "ndarray")};
    struct hs_error *error = find_layout(opened, module);
    if (error) {
        /* The rest of the report is still right. */
        hs_warn(&target->warnings, "Numpy arrays' buffers are not counted: %s.", error->message);
        hs_error_destroy(error);
        hs_numpy_destroy(opened);
        return NULL;
    }
    if (graph)
        hs_python_extend(python, (struct hs_python_extension){.type_name = "numpy.ndarray",
                                                              .role = HS_ROLE_ARRAY,
                                                              .visit = visit_array,
                                                              .context = opened});
    *numpy = opened;
    return NULL;
}

void hs_numpy_destroy(struct hs_numpy *numpy)
{
    if (numpy)
        hs_layout_destroy(numpy->layout);
    hs_free(numpy);
}

/* The scalar type's name: numpy.float32, numpy.object_. */
static void append_format(struct hs_numpy *numpy, const struct array *array, struct hs_text *text)
{
    char name[LONGEST_TYPE_NAME];
    struct hs_cursor cursor = {.memory = &numpy->target->memory};
    hs_addr scalar = hs_get(&cursor, array->format, numpy->format_scalar);
    if (!hs_read_string(&numpy->target->memory, hs_get(&cursor, scalar, numpy->type_name), name,
                        sizeof(name)))
        name[0] = '\0';
    const char *dot = strrchr(name, '.');
    const char *own = dot ? dot + 1 : name;
    hs_text_append_inert(text, own, strlen(own) - hs_ends_with(own, "_"), sizeof(name));
}

bool hs_numpy_describe(struct hs_numpy *numpy, hs_node node, struct hs_text *text, uint64_t *viewed_bytes)
{
    struct array array;
    if (!numpy || node == HS_NO_NODE || hs_graph_role(numpy->graph, node) != HS_ROLE_ARRAY ||
        !read_array(numpy, &(struct hs_cursor){.memory = &numpy->target->memory},
                    hs_graph_address(numpy->graph, node), &array))
        return false;
    append_format(numpy, &array, text);
    hs_text_append(text, "[");
    uint64_t length = 0;
    for (uint64_t axis = 0; axis < HS_MIN(array.dimension_count, MOST_SHOWN_DIMENSIONS); axis++)
        if (hs_read_u64(&numpy->target->memory, array.dimensions + axis * WORD, &length))
            hs_text_printf(text, "%s%" PRIu64, axis ? ", " : "", length);
    hs_text_append(text, array.dimension_count > MOST_SHOWN_DIMENSIONS ? ", ...]" : "]");
    *viewed_bytes = array.size;
    return true;
}

hs_addr hs_numpy_array_type(const struct hs_numpy *numpy)
{
    return numpy->array_type;
}

/*
 * A pointer to the array type after a small number is not proof: a class's tuple of bases starts that way
 * too. An array's strides follow its dimensions, and the class of its dtype's class is that of numpy.dtype.
 */
static bool is_consistent(const struct hs_numpy *numpy, struct hs_cursor *cursor, hs_addr object,
                          const struct array *array)
{
    hs_addr format_class = hs_get(cursor, array->format, numpy->object_type);
    return array->dimension_count &&
           hs_get(cursor, object, numpy->strides) == array->dimensions + array->dimension_count * WORD &&
           hs_get(cursor, format_class, numpy->object_type) ==
               hs_get(cursor, numpy->format_type, numpy->object_type);
}

bool hs_numpy_plain_data(const struct hs_numpy *numpy, struct hs_memory *memory, hs_addr object,
                         struct hs_range *data)
{
    struct hs_cursor *cursor = &(struct hs_cursor){.memory = memory};
    /* A freed block has an address or 0 in place of the count. */
    uint64_t references = hs_get(cursor, object, numpy->object_references);
    struct array array;
    if (!references || references > MOST_REFERENCES ||
        hs_get(cursor, object, numpy->object_type) != numpy->array_type ||
        !read_array(numpy, cursor, object, &array) || !array.owns_data || array.has_references ||
        array.data >= HS_ADDRESS_LIMIT || !is_consistent(numpy, cursor, object, &array))
        return false;
    *data = data_of(&array);
    return true;
}
