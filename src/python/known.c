#include "python/known.h"

#include "python/objects/visitors.h"
#include "target/modules.h"

/* clang-format off */
#define MEMBERS(struct_name, ...) \
    .shape = (struct_name), .members = (const struct hs_py_known_member[]){__VA_ARGS__, {0}}
#define NAMED(member, spelling) {(member), (spelling), 0}
#define HIDDEN(member) {(member), NULL, 0}
#define INTERNAL(member) {(member), NULL, HS_EDGE_INTERNAL}
/* Not always a reference. */
#define UNSURE(member) {(member), NULL, HS_EDGE_INTERNAL | HS_EDGE_GUESSED}

#define GENERATOR(symbol) \
    {symbol, .body = HS_PY_BODY_GENERATOR, HS_ROLE_GENERATOR, hs_py_visit_generator, \
     MEMBERS("PyGenObject", INTERNAL("gi_code"), INTERNAL("gi_name"), INTERNAL("gi_qualname"), \
              INTERNAL("gi_exc_state.exc_type"), \
             NAMED("gi_exc_state.exc_value", "<exception>"), \
             NAMED("gi_exc_state.exc_traceback", "<traceback>"))}
#define WEAK_REFERENCE(symbol) {symbol, MEMBERS("PyWeakReference", NAMED("wr_callback", "__callback__"))}
#define DESCRIPTOR(symbol) \
    {symbol, .role = HS_ROLE_FUNCTION, \
     MEMBERS("PyDescrObject", INTERNAL("d_type"), INTERNAL("d_name"), INTERNAL("d_qualname"))}
#define CALLABLE(...) {__VA_ARGS__, .role = HS_ROLE_FUNCTION, .is_scanned = true, .owns_no_blocks = true}

static const struct hs_py_known_type known_types[] = {
    {"PyUnicode_Type", .body = HS_PY_BODY_STR},
    {"PyLong_Type", .body = HS_PY_BODY_INT},
    {"PyFloat_Type", .body = HS_PY_BODY_FLOAT},
    {"PyBytes_Type", .body = HS_PY_BODY_BYTES},
    {"PyComplex_Type", .body = HS_PY_BODY_PLAIN},
    {NULL, "datetime.time", .body = HS_PY_BODY_TIME},
    {"PyTuple_Type", .body = HS_PY_BODY_TUPLE, HS_ROLE_SEQUENCE, hs_py_visit_tuple},
    {"PyList_Type", .body = HS_PY_BODY_LIST, HS_ROLE_SEQUENCE, hs_py_visit_list},
    {"PySet_Type", .body = HS_PY_BODY_SET, HS_ROLE_SEQUENCE, hs_py_visit_set},
    {"PyFrozenSet_Type", .body = HS_PY_BODY_SET, HS_ROLE_SEQUENCE, hs_py_visit_set},
    {"PyDict_Type", .body = HS_PY_BODY_DICT, HS_ROLE_MAPPING, hs_py_visit_dict},
    {"PyFrozenDict_Type", .body = HS_PY_BODY_DICT, HS_ROLE_MAPPING, hs_py_visit_dict},
    {"PyODict_Type", .body = HS_PY_BODY_DICT, HS_ROLE_MAPPING, hs_py_visit_ordered_dict},
    {NULL, "collections.deque", HS_PY_BODY_DEQUE, HS_ROLE_SEQUENCE, .visit = hs_py_visit_deque},
    {NULL, "_queue.SimpleQueue", HS_PY_BODY_QUEUE, HS_ROLE_SEQUENCE, .visit = hs_py_visit_queue},
    {"PyByteArray_Type", .visit = hs_py_visit_bytearray},
    {NULL, "array.array", .visit = hs_py_visit_array},
    {"PyMemoryView_Type", MEMBERS("PyMemoryViewObject", HIDDEN("mbuf"))},
    {NULL, "managedbuffer", MEMBERS("_PyManagedBufferObject", NAMED("master.obj", "obj"))},
    {NULL, "hamt_bitmap_node", .visit = hs_py_visit_trie_node},
    {NULL, "hamt", MEMBERS("PyHamtObject", HIDDEN("h_root"))},
    {"PyContext_Type", .role = HS_ROLE_MAPPING, MEMBERS("PyContext", HIDDEN("ctx_vars"), INTERNAL("ctx_prev"))},
    {"PyContextVar_Type", .body = HS_PY_BODY_CONTEXT_VARIABLE,
     MEMBERS("PyContextVar", NAMED("var_name", "name"), NAMED("var_default", "<default>"))},
    {"_PyNamespace_Type", "types.SimpleNamespace", .role = HS_ROLE_INSTANCE},
    {NULL, "_thread._local", .role = HS_ROLE_INSTANCE, hs_py_visit_thread_local},
    /* Its dict is freed with the thread-local, so it is linked from there instead. */
    {NULL, "_thread._localdummy", .body = HS_PY_BODY_PLAIN},
    {NULL, "types.GenericAlias", .is_scanned = true, .owns_no_blocks = true},
    {NULL, "pybind11_object", .visit = hs_py_visit_pybind11, .is_scanned = true},

    {"PyModule_Type", .body = HS_PY_BODY_MODULE, HS_ROLE_MODULE, hs_py_visit_module,
     MEMBERS("PyModuleObject", INTERNAL("md_name"))},
    {"PyType_Type", .body = HS_PY_BODY_CLASS, HS_ROLE_CLASS, hs_py_visit_class,
     MEMBERS("PyHeapTypeObject", INTERNAL("ht_type.tp_base"), INTERNAL("ht_type.tp_bases"),
             INTERNAL("ht_type.tp_mro"), UNSURE("ht_type.tp_subclasses"), INTERNAL("ht_name"),
             INTERNAL("ht_qualname"), INTERNAL("ht_slots"), INTERNAL("ht_module"))},
    {"PyFunction_Type", .body = HS_PY_BODY_FUNCTION, HS_ROLE_FUNCTION, hs_py_visit_function,
     MEMBERS("PyFunctionObject", INTERNAL("func_globals"), INTERNAL("func_builtins"), INTERNAL("func_name"),
             INTERNAL("func_qualname"), INTERNAL("func_module"), NAMED("func_code", "__code__"),
             NAMED("func_defaults", "__defaults__"), NAMED("func_kwdefaults", "__kwdefaults__"),
             NAMED("func_doc", "__doc__"), NAMED("func_annotations", "__annotations__"),
             NAMED("func_annotate", "__annotate__"), NAMED("func_typeparams", "__type_params__"))},
    {"PyCode_Type", .body = HS_PY_BODY_CODE, .visit = hs_py_visit_code,
     MEMBERS("PyCodeObject", NAMED("co_consts", "co_consts"), NAMED("co_names", "co_names"), HIDDEN("co_code"),
             HIDDEN("_co_code"), HIDDEN("co_exceptiontable"), HIDDEN("co_localsplusnames"),
             HIDDEN("co_localspluskinds"), HIDDEN("co_varnames"), HIDDEN("co_freevars"),
             HIDDEN("co_cellvars"), INTERNAL("co_filename"), INTERNAL("co_name"), INTERNAL("co_qualname"),
             HIDDEN("co_linetable"), HIDDEN("co_lnotab"))},
    {"PyCell_Type", .role = HS_ROLE_CELL, MEMBERS("PyCellObject", HIDDEN("ob_ref"))},
    {"PyMethod_Type", .body = HS_PY_BODY_METHOD, HS_ROLE_FUNCTION,
     MEMBERS("PyMethodObject", NAMED("im_func", "__func__"), NAMED("im_self", "__self__"))},
    {"PyCFunction_Type", .role = HS_ROLE_FUNCTION,
     MEMBERS("PyCFunctionObject", NAMED("m_self", "__self__"), INTERNAL("m_module"))},
    {NULL, "functools._lru_cache_wrapper", HS_PY_BODY_CACHE, HS_ROLE_FUNCTION,
     MEMBERS("lru_cache_object", NAMED("cache", "cache"), NAMED("func", "__wrapped__"))},
    /* The cache's list of recent uses also counts one reference to each. */
    {NULL, "functools._lru_list_elem", MEMBERS("lru_list_elem", INTERNAL("key"), HIDDEN("result")),
     .unseen_references = 1},
    DESCRIPTOR("PyMethodDescr_Type"),
    DESCRIPTOR("PyClassMethodDescr_Type"),
    DESCRIPTOR("PyGetSetDescr_Type"),
    DESCRIPTOR("PyMemberDescr_Type"),
    DESCRIPTOR("PyWrapperDescr_Type"),
    CALLABLE("PyProperty_Type"),
    CALLABLE("PyClassMethod_Type"),
    CALLABLE("PyStaticMethod_Type"),
    CALLABLE("PyInstanceMethod_Type"),
    CALLABLE(NULL, "functools.partial"),
    CALLABLE(NULL, "method-wrapper"),

    {"PyFrame_Type", .body = HS_PY_BODY_FRAME, HS_ROLE_FRAME, hs_py_visit_frame_object,
     MEMBERS("PyFrameObject", NAMED("f_trace", "f_trace"), HIDDEN("f_extra_locals"), HIDDEN("f_locals_cache"),
             HIDDEN("f_overwritten_fast_locals"), NAMED("f_back", "f_back"))},
    GENERATOR("PyGen_Type"),
    GENERATOR("PyCoro_Type"),
    GENERATOR("PyAsyncGen_Type"),
    {"PyTraceBack_Type", .role = HS_ROLE_EXCEPTION,
     MEMBERS("PyTracebackObject", NAMED("tb_frame", "tb_frame"), NAMED("tb_next", "tb_next"))},
    {NULL, "BaseException", .role = HS_ROLE_EXCEPTION,
     MEMBERS("PyBaseExceptionObject", NAMED("traceback", "__traceback__"), NAMED("args", "args"),
             NAMED("context", "__context__"), NAMED("cause", "__cause__"), NAMED("notes", "__notes__"))},
    WEAK_REFERENCE("_PyWeakref_RefType"),
    WEAK_REFERENCE("_PyWeakref_ProxyType"),
    WEAK_REFERENCE("_PyWeakref_CallableProxyType"),
};
/* clang-format on */

void hs_py_find_known_types(struct hs_target *target, struct hs_py_runtime *runtime)
{
    runtime->known_types = known_types;
    runtime->known_type_count = HS_COUNT(known_types);
    for (size_t row = 0; row < HS_COUNT(known_types); row++) {
        hs_addr type = known_types[row].symbol ? hs_target_symbol(target, known_types[row].symbol, NULL) : 0;
        if (type)
            hs_map_set(&runtime->known_by_address, type, row);
    }
}
