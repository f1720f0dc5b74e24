/*
 * The CPython walker: finds the interpreter in a target, and turns its heap into graph nodes.
 *
 *     hs_python_open      finds the interpreter, and a layout that passes its checks
 *     hs_python_extend    (other walkers) take over their own C types
 *     hs_python_begin     queues the roots and every object on the collector's lists
 *     hs_graph_expand     walks
 *
 * Bad memory is a counted warning on the target, never an error or a crash. All text that comes out is inert.
 */
#pragma once

#include "base/text.h"
#include "graph/expand.h"
#include "layout/layout.h"
#include "target/target.h"

/* One thread's cursor on the interpreter. It owns the names in the graph's labels and types. */
struct hs_python;
struct hs_block_list;
struct hs_starts;

/* Refuses a target that is not CPython, or is one that it cannot read. It works on a running target too. */
struct hs_error *hs_python_open(struct hs_target *target, const struct hs_progress *progress,
                                struct hs_python **python);
/*
 * A cursor for another thread, or NULL when out of memory. Destroy it before the original. It can read values
 * at any time, and nodes while the graph is not growing. Extending, beginning and threads are for the
 * original.
 */
struct hs_python *hs_python_clone(const struct hs_python *python);
void hs_python_destroy(struct hs_python *python);

const char *hs_python_version(const struct hs_python *python);
/* sizeof(PyObject), by which the structs of an extension differ between builds. */
uint32_t hs_python_header_size(const struct hs_python *python);
const struct hs_layout *hs_python_layout(const struct hs_python *python);
/* A module's global, or 0. It needs no graph: this is how torch.version.__version__ is read. */
hs_addr hs_python_global(struct hs_python *python, const char *module, const char *name);

/* How another walker takes over a C type and its subclasses. */
struct hs_python_extension {
    const char *type_name; /* the tp_name of the C type: "torch._C.TensorBase", "numpy.ndarray" */
    /* For types with no fixed name; used if `type_name` is NULL. It is asked once about each C type. */
    bool (*matches)(void *context, hs_addr type, const char *type_name);
    enum hs_role role;
    /* Adds the edges and blocks of the C part, in place of a scan. Class, dict and slots are done already. */
    void (*visit)(void *context, struct hs_python *python, hs_node node, hs_addr object);
    void *context;
};
void hs_python_extend(struct hs_python *python, struct hs_python_extension extension);

struct hs_error *hs_python_begin(struct hs_python *python, struct hs_graph *graph);
/* Makes a clone, which was made after hs_python_begin, the walker of Python's objects at `desk`. */
void hs_python_join_walk(struct hs_python *clone, struct hs_graph *desk);
/* The graph or the desk that the cursor adds to. */
struct hs_graph *hs_python_graph(const struct hs_python *python);
/*
 * Makes the walk take less memory, at the price of not knowing whose each small object is. Records are folded
 * (records.h), and a container's blocks in pymalloc's pools are only summed, and marked in `starts`. Call it
 * before hs_python_begin; `starts` must have the pools by the first expansion.
 */
void hs_python_fold_records(struct hs_python *python, const struct hs_starts *starts);
/* In its place: folds nothing, but makes nodes in the same order, so that ties are settled alike. */
void hs_python_defer_records(struct hs_python *python);
/* After that expansion: queues what might have been a record and was not reached. */
void hs_python_stop_folding(struct hs_python *python);
/* Ends the summing too. */
void hs_python_list_all_blocks(struct hs_python *python);
/* Adds an edge to the object at `object`, queued if new. It ignores 0, and warns of a non-object. */
void hs_python_link(struct hs_python *python, hs_node from, hs_addr object, hs_edge_label label);
/* Whether `address` looks like a live object. It never warns, so it can test a guess. */
bool hs_python_is_object(struct hs_python *python, hs_addr address);
/* A quick test that any thread may make: false if no live object can be what `allocation` holds. */
bool hs_python_may_hold_object(const struct hs_python *python, struct hs_range allocation);
/*
 * Queues the live object that `allocation` holds, if there is one that no walk has reached. Without
 * `takes_leaf` it leaves out an object that refers to nothing, and gives true for that.
 */
bool hs_python_adopt(struct hs_python *python, struct hs_range allocation, bool takes_leaf);
/*
 * The free-threaded build lists its objects nowhere but in its allocator's heaps. On that build, this queues
 * each container among `blocks` that no walk has reached.
 */
void hs_python_adopt_containers(struct hs_python *python, const struct hs_block_list *blocks);
/* The short name of an object's type, or "". A cursor gives the same pointer for the same type. */
const char *hs_python_type_name(struct hs_python *python, hs_addr object);
/* Appends "logging.Logger": the class at `index` in the method resolution order. False past its end. */
bool hs_python_append_class(struct hs_python *python, hs_addr object, size_t index, struct hs_text *text);
/* Reads an instance's own attribute. False unless that is an int. */
bool hs_python_int_attribute(struct hs_python *python, hs_addr object, const char *name, int64_t *value);
/* Reads the descriptor of an io.FileIO, which `object` is known to be. False if it is closed. */
bool hs_python_file_descriptor(struct hs_python *python, hs_addr object, int64_t *descriptor);
/* Its reference count, or HS_UNCOUNTED. */
uint32_t hs_python_references(struct hs_python *python, hs_addr object);

/* Appends at most `most` characters of a str. False if it is none. */
bool hs_python_append_str(struct hs_python *python, hs_addr object, size_t most, struct hs_text *text);
/* Appends a dict key as Python would spell it: 'loss', 12, (0, 'a'), None; else <Parameter>. */
void hs_python_append_key(struct hs_python *python, hs_addr object, struct hs_text *text);
bool hs_python_is_str(struct hs_python *python, hs_addr object);
/* len() of a builtin container, a subclass of one or an lru_cache; else HS_UNKNOWN. */
int64_t hs_python_length(struct hs_python *python, hs_addr object);
/* The maxlen of a deque or the maxsize of an lru_cache; else HS_UNKNOWN. */
int64_t hs_python_capacity(struct hs_python *python, hs_addr object);

struct hs_code_place {
    const char *function; /* qualified where the version records it; NULL for a module */
    const char *file;     /* or NULL */
    int line;             /* or 0 */
};

/* Where a frame or generator is, a function is defined, or a module's file. The cursor owns the strings. */
bool hs_python_place(struct hs_python *python, hs_node node, struct hs_code_place *place);
/* Only the file of a frame, a generator or a function, which is quicker; or NULL. */
const char *hs_python_file(struct hs_python *python, hs_node node);
/* The same as hs_python_place for the instruction that is `offset` bytes into a code object. */
bool hs_python_code_place(struct hs_python *python, hs_addr code, uint64_t offset,
                          struct hs_code_place *place);
/*
 * The line on which a frame's, generator's or function's code changes the variable or attribute `name`: where
 * it last adds to it (append, [key] = and their like), else where it last stores to it. Failing both, it is
 * where it last mentions it, and `changes` is false. 0 if it never does. ".name" is only an attribute.
 */
int hs_python_line_changing(struct hs_python *python, hs_node node, const char *name, bool *changes);
/*
 * The name, as a str, of a function's positional parameter, or 0. A method's count from after its self, and a
 * negative index counts from the end.
 */
hs_addr hs_python_parameter(struct hs_python *python, hs_node function, int64_t index);
/* Whether that code has a call with the keyword argument `keyword`. */
bool hs_python_passes_keyword(struct hs_python *python, hs_node node, const char *keyword);

struct hs_python_thread {
    int64_t id;            /* the kernel's, or HS_UNKNOWN */
    const char *name;      /* threading's, or NULL */
    hs_addr object;        /* its threading.Thread, or 0 */
    hs_nodes frames;       /* outermost first */
    const char *exception; /* the type's name of one that is being raised or handled, or NULL */
};

/* The main thread first. Valid after hs_python_begin. */
const struct hs_python_thread *hs_python_threads(const struct hs_python *python, size_t *count);
bool hs_python_collector_enabled(const struct hs_python *python);
