/* Compiled against a CPython's headers for its DWARF. cpython.roots says what is taken from it. */
#define Py_BUILD_CORE 1
#define NEED_OPCODE_TABLES   /* 3.11, 3.12 */
#define NEED_OPCODE_METADATA /* from 3.13 */
#include <Python.h>
#include <datetime.h>
#include <frameobject.h>
#include <opcode.h>
#include <structmember.h>

#include <internal/pycore_pystate.h>

#include <internal/pycore_context.h>
#include <internal/pycore_hamt.h>
#include <internal/pycore_interp.h>
#include <internal/pycore_object.h>
#include <internal/pycore_runtime.h>

#if __has_include(<internal/pycore_capsule.h>)
#include <internal/pycore_capsule.h>
#endif
#if __has_include(<internal/pycore_code.h>)
#include <internal/pycore_code.h>
#endif
#if __has_include(<internal/pycore_descrobject.h>)
#include <internal/pycore_descrobject.h>
#endif
#if __has_include(<internal/pycore_dict.h>)
#include <internal/pycore_dict.h>
#endif
#if __has_include(<internal/pycore_frame.h>)
#include <internal/pycore_frame.h>
#endif
#if __has_include(<internal/pycore_genobject.h>)
#include <internal/pycore_genobject.h>
#endif
#if __has_include(<internal/pycore_interpframe.h>)
#include <internal/pycore_interpframe.h>
#endif
#if __has_include(<internal/pycore_long.h>)
#include <internal/pycore_long.h>
#endif
#if __has_include(<internal/pycore_moduleobject.h>)
#include <internal/pycore_moduleobject.h>
#endif
#if __has_include(<internal/pycore_obmalloc.h>)
#include <internal/pycore_obmalloc.h>
#endif
#if __has_include(<internal/pycore_opcode.h>)
#include <internal/pycore_opcode.h>
#endif
#if __has_include(<internal/pycore_range.h>)
#include <internal/pycore_range.h>
#endif
#if __has_include(<internal/pycore_stackref.h>)
#include <internal/pycore_stackref.h>
#endif
#if __has_include(<internal/pycore_tstate.h>)
#include <internal/pycore_tstate.h>
#endif
#if __has_include(<internal/pycore_tuple.h>)
#include <internal/pycore_tuple.h>
#endif
#if __has_include(<internal/pycore_typeobject.h>)
#include <internal/pycore_typeobject.h>
#endif
#if __has_include(<internal/pycore_weakref.h>)
#include <internal/pycore_weakref.h>
#endif
#if PY_VERSION_HEX >= 0x030d0000
#include <internal/pycore_opcode_metadata.h>
#endif

/* Until 3.12 these are private to obmalloc.c. */
#if PY_VERSION_HEX < 0x030c0000
#define ALIGNMENT 16
#define SMALL_REQUEST_THRESHOLD 512
#define POOL_SIZE (PY_VERSION_HEX < 0x030a0000 ? 1 << 12 : 1 << 14)
#define ARENA_SIZE (PY_VERSION_HEX < 0x030a0000 ? 1 << 18 : 1 << 20)
#endif

/* What f_lasti counts, where frames have it. */
#if PY_VERSION_HEX < 0x030a0000
#define HS_INSTRUCTION_INDEX_UNIT 1
#else
#define HS_INSTRUCTION_INDEX_UNIT 2
#endif

/* The two words before the collector's header of an instance with managed attributes, by their distance from
 * it. */
#if PY_VERSION_HEX >= 0x030d0000
#define HS_DICT_DISTANCE (-MANAGED_DICT_OFFSET)
#elif PY_VERSION_HEX >= 0x030c0000
#define HS_DICT_OR_VALUES_DISTANCE (3 * SIZEOF_VOID_P)
#elif PY_VERSION_HEX >= 0x030b0000
#define HS_DICT_DISTANCE (3 * SIZEOF_VOID_P)
#define HS_VALUES_DISTANCE (4 * SIZEOF_VOID_P)
#endif
#define HS_PREHEADER_SIZE (2 * SIZEOF_VOID_P)

#ifdef Py_GIL_DISABLED
/* A list's items follow their capacity, in a struct that is private to listobject.c. */
#define HS_LIST_ITEMS_OFFSET SIZEOF_SIZE_T
/* What deferring an object's count adds to it. */
#ifdef _Py_REF_DEFERRED
#define HS_DEFERRED_REFERENCES _Py_REF_DEFERRED
#else
#define HS_DEFERRED_REFERENCES 1
#endif
#endif
