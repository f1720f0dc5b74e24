/*
 * Every CPython offset, size and constant that the walker uses, resolved once from a layout. The walker
 * tells releases apart by which optional fields they have, never by their version number.
 */
#pragma once

#include "layout/accessor.h"

/* The struct that has a frame's locals. */
#define HS_PY_FRAME "_PyInterpreterFrame|PyFrameObject"

/* X(name, struct, member). A bar separates the names that releases have used. */
#define HS_PY_REQUIRED_FIELDS(X)                                                \
    X(object_references, "PyObject", "ob_refcnt|ob_ref_local")                  \
    X(object_type, "PyObject", "ob_type")                                       \
    X(object_length, "PyVarObject", "ob_size")                                  \
    X(gc_next, "PyGC_Head", "_gc_next")                                         \
    X(gc_previous, "PyGC_Head", "_gc_prev")                                     \
    X(type_name, "PyTypeObject", "tp_name")                                     \
    X(type_basic_size, "PyTypeObject", "tp_basicsize")                          \
    X(type_item_size, "PyTypeObject", "tp_itemsize")                            \
    X(type_flags, "PyTypeObject", "tp_flags")                                   \
    X(type_members, "PyTypeObject", "tp_members")                               \
    X(type_base, "PyTypeObject", "tp_base")                                     \
    X(type_mro, "PyTypeObject", "tp_mro")                                       \
    X(type_dict, "PyTypeObject", "tp_dict")                                     \
    X(type_dict_offset, "PyTypeObject", "tp_dictoffset")                        \
    X(type_weak_list_offset, "PyTypeObject", "tp_weaklistoffset")               \
    X(class_name, "PyHeapTypeObject", "ht_name")                                \
    X(class_keys, "PyHeapTypeObject", "ht_cached_keys")                         \
    X(member_name, "PyMemberDef", "name")                                       \
    X(member_kind, "PyMemberDef", "type")                                       \
    X(member_offset, "PyMemberDef", "offset")                                   \
    X(str_length, "PyASCIIObject", "length")                                    \
    X(str_width, "PyASCIIObject", "state.kind")                                 \
    X(str_is_compact, "PyASCIIObject", "state.compact")                         \
    X(str_is_ascii, "PyASCIIObject", "state.ascii")                             \
    X(str_utf8, "PyCompactUnicodeObject", "utf8")                               \
    X(str_utf8_length, "PyCompactUnicodeObject", "utf8_length")                 \
    X(str_data, "PyUnicodeObject", "data.any")                                  \
    X(bytes_data, "PyBytesObject", "ob_sval")                                   \
    X(int_digits, "PyLongObject", "ob_digit|long_value.ob_digit")               \
    X(float_value, "PyFloatObject", "ob_fval")                                  \
    X(tuple_items, "PyTupleObject", "ob_item")                                  \
    X(list_items, "PyListObject", "ob_item")                                    \
    X(list_capacity, "PyListObject", "allocated")                               \
    X(dict_length, "PyDictObject", "ma_used")                                   \
    X(dict_keys, "PyDictObject", "ma_keys")                                     \
    X(dict_values, "PyDictObject", "ma_values")                                 \
    X(keys_references, "PyDictKeysObject", "dk_refcnt")                         \
    X(keys_usable, "PyDictKeysObject", "dk_usable")                             \
    X(keys_entries, "PyDictKeysObject", "dk_nentries")                          \
    X(keys_indices, "PyDictKeysObject", "dk_indices")                           \
    X(entry_key, "PyDictKeyEntry", "me_key")                                    \
    X(entry_value, "PyDictKeyEntry", "me_value")                                \
    X(set_length, "PySetObject", "used")                                        \
    X(set_mask, "PySetObject", "mask")                                          \
    X(set_table, "PySetObject", "table")                                        \
    X(set_small_table, "PySetObject", "smalltable")                             \
    X(set_entry_key, "setentry", "key")                                         \
    X(set_entry_hash, "setentry", "hash")                                       \
    X(deque_left_block, "dequeobject", "leftblock")                             \
    X(deque_left_index, "dequeobject", "leftindex")                             \
    X(deque_capacity, "dequeobject", "maxlen")                                  \
    X(deque_block_items, "BLOCK", "data")                                       \
    X(deque_block_next, "BLOCK", "rightlink")                                   \
    X(ordered_first, "PyODictObject", "od_first")                               \
    X(ordered_table, "PyODictObject", "od_fast_nodes")                          \
    X(ordered_table_length, "PyODictObject", "od_fast_nodes_size")              \
    X(ordered_node_key, "_ODictNode", "key")                                    \
    X(ordered_node_next, "_ODictNode", "next")                                  \
    X(cache_dict, "lru_cache_object", "cache")                                  \
    X(cache_capacity, "lru_cache_object", "maxsize")                            \
    X(cache_function, "lru_cache_object", "func")                               \
    X(bytearray_data, "PyByteArrayObject", "ob_bytes")                          \
    X(bytearray_capacity, "PyByteArrayObject", "ob_alloc")                      \
    X(array_data, "arrayobject", "ob_item")                                     \
    X(array_capacity, "arrayobject", "allocated")                               \
    X(array_format, "arrayobject", "ob_descr")                                  \
    X(array_item_size, "arraydescr", "itemsize")                                \
    X(variable_name, "PyContextVar", "var_name")                                \
    X(trie_items, "PyHamtNode_Bitmap", "b_array")                               \
    X(module_state, "PyModuleObject", "md_state")                               \
    X(definition_state_size, "PyModuleDef", "m_size")                           \
    X(function_code, "PyFunctionObject", "func_code")                           \
    X(function_closure, "PyFunctionObject", "func_closure")                     \
    X(method_function, "PyMethodObject", "im_func")                             \
    X(code_name, "PyCodeObject", "co_qualname|co_name")                         \
    X(code_file, "PyCodeObject", "co_filename")                                 \
    X(code_first_line, "PyCodeObject", "co_firstlineno")                        \
    X(code_names, "PyCodeObject", "co_names")                                   \
    X(code_constants, "PyCodeObject", "co_consts")                              \
    X(code_locals, "PyCodeObject", "co_localsplusnames|co_varnames")            \
    X(code_parameter_count, "PyCodeObject", "co_argcount")                      \
    X(code_stack_size, "PyCodeObject", "co_stacksize")                          \
    X(frame_code, HS_PY_FRAME, "f_code|f_executable")                           \
    X(frame_previous, HS_PY_FRAME, "previous|f_back")                           \
    X(frame_globals, HS_PY_FRAME, "f_globals")                                  \
    X(frame_namespace, HS_PY_FRAME, "f_locals")                                 \
    X(frame_slots, HS_PY_FRAME, "localsplus|f_localsplus")                      \
    X(frame_instruction, HS_PY_FRAME, "prev_instr|instr_ptr|f_lasti")           \
    X(generator_frame, "PyGenObject", "gi_iframe|gi_frame")                     \
    X(runtime_main, "_PyRuntimeState", "interpreters.main")                     \
    X(runtime_head, "_PyRuntimeState", "interpreters.head")                     \
    X(interpreter_next, "PyInterpreterState", "next")                           \
    X(interpreter_threads, "PyInterpreterState", "threads.head|tstate_head")    \
    X(interpreter_modules, "PyInterpreterState", "imports.modules|modules")     \
    X(interpreter_generations, "PyInterpreterState", "gc.generations|gc.young") \
    X(interpreter_gc_enabled, "PyInterpreterState", "gc.enabled")               \
    X(thread_previous, "PyThreadState", "prev")                                 \
    X(thread_next, "PyThreadState", "next")                                     \
    X(thread_interpreter, "PyThreadState", "interp")                            \
    X(thread_ident, "PyThreadState", "thread_id")                               \
    X(thread_raised, "PyThreadState", "current_exception|curexc_value")         \
    X(thread_handled, "PyThreadState", "exc_info")                              \
    X(handled_value, "_PyErr_StackItem", "exc_value")                           \
    X(handled_previous, "_PyErr_StackItem", "previous_item")

#define HS_PY_OPTIONAL_FIELDS(X)                                            \
    X(object_owner, "PyObject", "ob_tid")                                   \
    X(object_lock, "PyObject", "ob_mutex._bits")                            \
    X(object_gc_bits, "PyObject", "ob_gc_bits")                             \
    X(object_shared_references, "PyObject", "ob_ref_shared")                \
    X(class_unique_id, "PyHeapTypeObject", "unique_id")                     \
    X(code_copies, "PyCodeObject", "co_tlbc")                               \
    X(copies_count, "_PyCodeArray", "size")                                 \
    X(copies_items, "_PyCodeArray", "entries")                              \
    X(frame_code_copy, HS_PY_FRAME, "tlbc_index")                           \
    X(int_tag, "PyLongObject", "long_value.lv_tag")                         \
    X(keys_size, "PyDictKeysObject", "dk_size")                             \
    X(keys_log2_index_bytes, "PyDictKeysObject", "dk_log2_index_bytes")     \
    X(keys_kind, "PyDictKeysObject", "dk_kind")                             \
    X(str_entry_key, "PyDictUnicodeEntry", "me_key")                        \
    X(str_entry_value, "PyDictUnicodeEntry", "me_value")                    \
    X(values_items, "PyDictValues", "values")                               \
    X(values_capacity, "PyDictValues", "capacity")                          \
    X(values_are_embedded, "PyDictValues", "embedded")                      \
    X(values_are_valid, "PyDictValues", "valid")                            \
    X(queue_list, "simplequeueobject", "lst")                               \
    X(queue_list_position, "simplequeueobject", "lst_pos")                  \
    X(queue_items, "simplequeueobject", "buf.items")                        \
    X(queue_first, "simplequeueobject", "buf.get_idx")                      \
    X(queue_capacity, "simplequeueobject", "buf.items_cap")                 \
    X(queue_length, "simplequeueobject", "buf.num_items")                   \
    X(time_has_zone, "PyDateTime_Time", "hastzinfo")                        \
    X(time_zone, "PyDateTime_Time", "tzinfo")                               \
    X(bytearray_owner, "PyByteArrayObject", "ob_bytes_object")              \
    X(module_definition, "PyModuleObject", "md_def")                        \
    X(module_state_size, "PyModuleObject", "md_state_size")                 \
    X(code_cells, "PyCodeObject", "co_cellvars")                            \
    X(code_free_variables, "PyCodeObject", "co_freevars")                   \
    X(code_bytes, "PyCodeObject", "co_code")                                \
    X(code_instructions, "PyCodeObject", "co_code_adaptive")                \
    X(code_line_starts, "PyCodeObject", "co_lnotab")                        \
    X(code_line_table, "PyCodeObject", "co_linetable")                      \
    X(frame_function, HS_PY_FRAME, "f_func|f_funcobj")                      \
    X(frame_owner, HS_PY_FRAME, "owner")                                    \
    X(frame_object, HS_PY_FRAME, "frame_obj")                               \
    X(frame_generator, HS_PY_FRAME, "f_gen")                                \
    X(frame_builtins, HS_PY_FRAME, "f_builtins")                            \
    X(frame_used_slots, HS_PY_FRAME, "stacktop")                            \
    X(frame_stack_depth, HS_PY_FRAME, "f_stackdepth")                       \
    X(frame_stack_top, HS_PY_FRAME, "stackpointer|f_stacktop")              \
    X(frame_object_data, "PyFrameObject", "f_frame")                        \
    X(frame_object_storage, "PyFrameObject", "_f_frame_data")               \
    X(generator_state, "PyGenObject", "gi_frame_state")                     \
    X(generator_code, "PyGenObject", "gi_code")                             \
    X(interpreter_exit_callbacks, "PyInterpreterState", "atexit.callbacks") \
    X(interpreter_exit_count, "PyInterpreterState", "atexit.ncallbacks")    \
    X(thread_frame, "PyThreadState", "current_frame|frame")                 \
    X(thread_c_frame, "PyThreadState", "cframe")                            \
    X(thread_kernel_id, "PyThreadState", "native_thread_id")                \
    X(c_frame_current, "_PyCFrame", "current_frame")

/* X(name, struct, whether every release has it) */
#define HS_PY_SIZES(X)                             \
    X(object, "PyObject", true)                    \
    X(gc_head, "PyGC_Head", true)                  \
    X(generation, "gc_generation", true)           \
    X(member, "PyMemberDef", true)                 \
    X(ascii, "PyASCIIObject", true)                \
    X(compact_str, "PyCompactUnicodeObject", true) \
    X(digit, "digit", true)                        \
    X(entry, "PyDictKeyEntry", true)               \
    X(set_entry, "setentry", true)                 \
    X(deque_block, "BLOCK", true)                  \
    X(ordered_node, "_ODictNode", true)            \
    X(interpreter, "PyInterpreterState", true)     \
    X(thread, "PyThreadState", true)               \
    X(str_entry, "PyDictUnicodeEntry", false)

/* X(name, constant, whether every release has it). A flag that a release lacks is 0, and so is never set. */
#define HS_PY_CONSTANTS(X)                                          \
    X(is_heap_type, "Py_TPFLAGS_HEAPTYPE", true)                    \
    X(is_ready, "Py_TPFLAGS_READY", true)                           \
    X(has_gc, "Py_TPFLAGS_HAVE_GC", true)                           \
    X(is_metaclass, "Py_TPFLAGS_TYPE_SUBCLASS", true)               \
    X(has_managed_dict, "Py_TPFLAGS_MANAGED_DICT", false)           \
    X(has_managed_weak_list, "Py_TPFLAGS_MANAGED_WEAKREF", false)   \
    X(has_inline_values, "Py_TPFLAGS_INLINE_VALUES", false)         \
    X(member_object, "T_OBJECT", true)                              \
    X(member_required_object, "T_OBJECT_EX", true)                  \
    X(digit_bits, "PyLong_SHIFT", true)                             \
    X(int_tag_bits, "_PyLong_NON_SIZE_BITS", false)                 \
    X(keys_general, "DICT_KEYS_GENERAL", false)                     \
    X(owned_by_thread, "FRAME_OWNED_BY_THREAD", false)              \
    X(owned_by_generator, "FRAME_OWNED_BY_GENERATOR", false)        \
    X(owned_by_frame_object, "FRAME_OWNED_BY_FRAME_OBJECT", false)  \
    X(generator_cleared, "FRAME_CLEARED", false)                    \
    X(slot_is_borrowed, "Py_TAG_REFCNT", false)                     \
    X(slot_is_integer, "Py_INT_TAG", false)                         \
    X(instruction_index_unit, "HS_INSTRUCTION_INDEX_UNIT", false)   \
    X(preheader_size, "HS_PREHEADER_SIZE", true)                    \
    X(dict_distance, "HS_DICT_DISTANCE", false)                     \
    X(values_distance, "HS_VALUES_DISTANCE", false)                 \
    X(dict_or_values_distance, "HS_DICT_OR_VALUES_DISTANCE", false) \
    X(list_items_offset, "HS_LIST_ITEMS_OFFSET", false)             \
    X(deferred_references, "HS_DEFERRED_REFERENCES", false)         \
    X(shared_shift, "_Py_REF_SHARED_SHIFT", false)                  \
    X(shared_is_queued, "_Py_REF_QUEUED", false)                    \
    X(is_tracked, "_PyGC_BITS_TRACKED", false)                      \
    X(is_being_collected, "_PyGC_BITS_UNREACHABLE", false)          \
    X(is_deferred, "_PyGC_BITS_DEFERRED", false)                    \
    X(largest_small_block, "SMALL_REQUEST_THRESHOLD", true)         \
    X(block_alignment, "ALIGNMENT", true)

#define HS_PY_DECLARE_FIELD(name, shape, member) struct hs_accessor name;
#define HS_PY_DECLARE_NUMBER(name, source, is_required) uint64_t name;

enum {
    HS_PY_OBJECT_SIZE = 2 * sizeof(hs_addr),
    HS_PY_FREE_THREADED_OBJECT_SIZE = 4 * sizeof(hs_addr),
};

struct hs_py_fields {
    bool is_free_threaded;
    HS_PY_REQUIRED_FIELDS(HS_PY_DECLARE_FIELD)
    HS_PY_OPTIONAL_FIELDS(HS_PY_DECLARE_FIELD)
    struct {
        HS_PY_SIZES(HS_PY_DECLARE_NUMBER)
    } size;
    struct {
        HS_PY_CONSTANTS(HS_PY_DECLARE_NUMBER)
    } constant;
};

/* Refuses a layout that lacks what every release has, or whose sizes could not be real. */
struct hs_error *hs_py_fields_resolve(const struct hs_layout *layout, struct hs_py_fields *fields);
