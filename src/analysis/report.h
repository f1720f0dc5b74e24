/*
 * The result of an analysis: a plain value that refers to no target, and that every output format prints.
 * Its strings are inert (base/text.h), and they and its arrays live in its arena. A string marked "or NULL"
 * may be absent, and a figure that cannot be told is HS_UNKNOWN.
 */
#pragma once

#include "analysis/growth/trend.h"
#include "analysis/path.h"
#include "base/error.h"
#include "base/vec.h"

/* An array in a report's arena. hs_vec_each works on it. */
#define HS_LIST(type) \
    struct {          \
        type *items;  \
        size_t count; \
    }

/* Copies a vector's items into a list. */
#define hs_list_copy(arena, list, vec)                                                                       \
    ((list)->items = hs_arena_copy((arena), (vec)->items, (vec)->count, sizeof(__typeof__(*(list)->items))), \
     (list)->count = (list)->items ? (vec)->count : 0)

typedef HS_LIST(const char *) hs_string_list;

/* The three measures. In a growth row they are changes, and may be negative. */
struct hs_usage {
    int64_t *tensor_bytes; /* one for each of the report's devices; NULL stands for all zeros */
    int64_t graph_nodes;
    int64_t host_bytes;
    int64_t native_bytes; /* the part of `host_bytes` that extensions allocated, whose owner a scan found */
};

/* So many things of one sort, and their bytes. */
struct hs_subtotal {
    const char *name;
    int64_t count, bytes;
};
typedef HS_LIST(struct hs_subtotal) hs_subtotals;
/* The name of a last tally that sums those that were cut. */
#define HS_OTHERS "(others)"

struct hs_retained_child {
    const char *path;
    const char *type;
    struct hs_usage usage;
    struct hs_path steps;
};

struct hs_chain_step {
    struct hs_path_step step;
    const char *type; /* of what the step leads to */
};

/* One way in which something is kept alive: the steps from a root, which join to a path. */
struct hs_chain {
    const char *root;
    HS_LIST(struct hs_chain_step) steps;
};

/* What is inside a holder. Each list is largest first, and cut to a few entries. */
struct hs_contents {
    hs_subtotals types;          /* Python objects by type, with their host bytes */
    hs_subtotals tensors;        /* by "float32[1024, 1024] cpu", with their storages' bytes */
    hs_subtotals graph_nodes;    /* by kind, with their host bytes */
    hs_subtotals saved;          /* saved tensors by operation, as in "TanhBackward0.result" */
    hs_subtotals native;         /* native blocks, by C++ class or by the type that owns them */
    hs_subtotals saved_in_words; /* the same entries, named as in "output of tanh" */
    HS_LIST(struct hs_retained_child) children;
    HS_LIST(struct hs_chain) kept_by;
};

/* How a holder's figures moved over several looks. */
struct hs_holder_trends {
    struct hs_trend tensor_bytes, graph_nodes, host_bytes, items;
    bool is_filling; /* its growth is of pages that became resident in buffers that it had before */
    bool was_there_first, was_there_midway; /* it had a row at the first look, and at the middle one */
};

/* The part of large buffers that takes no RAM, mostly because nothing has been written there yet. */
struct hs_untouched {
    int64_t tensor_bytes, host_bytes;
};

struct hs_holder {
    struct hs_path steps;
    const char *path;            /* the steps as they are printed */
    hs_string_list also_held_by; /* the most informative first */
    bool has_more_owners;        /* also_held_by was cut */
    const char *root;            /* "module", "frame", "interpreter", "native" or "garbage" */
    const char *location;        /* "train.py:41", or NULL */
    const char *function;        /* the one at that location, as "train()"; or NULL */
    const char *type;
    int64_t length, capacity; /* items now, and the most that a bounded container takes */
    int64_t tensors;
    struct hs_usage usage;
    struct hs_untouched untouched;
    bool is_import_cost; /* it is a library's code and small objects */
    const char *summary; /* a few words on what is in it: "float32[1024, 1024]", "Adam state"; or "" */
    struct hs_contents *contents; /* or NULL */

    /* Growth rows only. There `length` and `tensors` are changes too. */
    struct {
        double tensor_bytes, graph_nodes, host_bytes, items;
    } per_second;
    struct hs_holder_trends trends;
    bool is_steady; /* the findings stage took its rise for a trend, and not for a step's swing */
};
typedef HS_LIST(struct hs_holder) hs_holder_list;

enum hs_tracked_kind {
    HS_TRACKED_NAMESPACE, /* its parts are named one by one */
    HS_TRACKED_HOLDER,    /* one object under one name */
    HS_TRACKED_GROUP,     /* a pattern, or all the nameless roots of one type */
    HS_TRACKED_MEMBER,    /* one object of a group or a model */
    HS_TRACKED_INNER,     /* a large object inside any of those */
};

/* A share of a row as it was before folding. Looks are matched on these, and no format prints them. */
struct hs_tracked {
    enum hs_tracked_kind kind;
    uint32_t parent;               /* an earlier variable, or UINT32_MAX */
    uint64_t path_key, object_key; /* hashes of its steps and of its object's identity; 0 if it has none */
    const struct hs_holder *row;   /* the largest with the path that it counts under, or NULL */
    struct hs_usage usage;
    int64_t tensors;
};

struct hs_finding {
    const char *kind;     /* "graph-kept" and so on */
    const char *path;     /* "" if no variable is to blame */
    const char *message;  /* what is wrong, with its evidence, in a sentence or two */
    const char *fix;      /* what to change */
    const char *location; /* "train.py:41", or NULL */
    const char *function; /* "train()", or NULL */
    int64_t bytes;        /* the memory at stake, which orders the findings */
    bool grows;           /* several looks saw it grow */
    bool is_symptom;      /* it often follows from another finding, so it comes after those */
    bool knows_cause;     /* its rule saw why, so the table of advice has nothing to add */
    const char *advice;   /* the entry of the table of advice that `fix` starts with, or NULL */
};

/* Something that fits a rule's pattern, and why the rule let it pass. */
struct hs_excuse {
    const char *kind, *path, *reason;
};

/* What the report says after its findings, or in place of them. */
struct hs_conclusion {
    const char *message;   /* or NULL if the findings say it all */
    const char *path;      /* of the holder that it names, or NULL */
    bool is_clear;         /* it is an all-clear */
    bool needs_more_looks; /* the job is alive, and a second look would show what grows */
};

struct hs_resident_part {
    const char *key;   /* the JSON name: "malloc_free" */
    const char *title; /* "free in malloc" */
    int64_t bytes;
    hs_subtotals groups;   /* what it is made of, where that is known */
    struct hs_trend trend; /* in a growth only, where `groups` are those that grew */
};

struct hs_resident_memory {
    int64_t rss; /* the parts add up to it */
    int64_t swap, limit, limit_used;
    int64_t job_bytes;     /* what the process and its children really use together: the sum of their PSS */
    const char *allocator; /* "glibc", "jemalloc", ...; or NULL */
    HS_LIST(struct hs_resident_part) parts;
};

enum hs_resource_kind {
    HS_RESOURCE_MEMORY_FILES, /* memfds, and deleted files in /dev/shm and its like */
    HS_RESOURCE_DISK_FILES,   /* deleted files on a disk */
    HS_RESOURCE_WORKERS,      /* child processes, with the memory that they and theirs alone have */
    HS_RESOURCE_THREADS,      /* with their resident stacks */
    HS_RESOURCE_KINDS,
};

/* Things outside the heap, of one kind, that one variable keeps. */
struct hs_resource_row {
    enum hs_resource_kind kind;
    struct hs_holder *owner; /* only its names are filled in; NULL if no Python object stands for them */
    int64_t count, bytes;
    const char *example; /* the name of the largest */
};

struct hs_child_row {
    int64_t pid, parent;
    const char *name;
    int64_t rss, pss, uss;
    int64_t copied_bytes; /* of the parent's pages */
};

struct hs_stack_frame {
    const char *function, *file;
    int line;
};

struct hs_stack {
    int64_t thread_id;
    const char *name;                      /* or NULL */
    const char *exception;                 /* or NULL */
    HS_LIST(struct hs_stack_frame) frames; /* outermost first */
    bool has_failed;                       /* it is where the job ran out of memory */
};

struct hs_process_row {
    int64_t pid, rank;
    const char *source; /* "attach", "core", "dump" or "gdb" */
    const char *command;
    const char *host; /* or NULL */
    const char *python, *python_layout;
    const char *torch, *torch_layout; /* NULL without torch; a layout reads "shipped 2.3.1" */
    double pause_seconds;             /* negative if heapscope did not pause it */
    double started_at, captured_at;   /* seconds since 1970; 0 if unknown */
    int signal;                       /* the one that ended it, or 0 */
    const char *trigger;              /* why a supervisor captured it, as a sentence; or NULL */
    int64_t missing_bytes;            /* not 0 in a partial report */
};

/* One look at the process. */
struct hs_sample {
    double seconds; /* since the first */
    int64_t rss, tensor_bytes, graph_nodes;
};

struct hs_growth {
    double seconds;
    int64_t looks;
    hs_holder_list rows;
    HS_LIST(struct hs_resident_part) parts; /* changes */
    int64_t rss_change;
    struct hs_trend used; /* resident and swapped memory, without mapped files, which the kernel can drop */
    struct hs_trend held; /* what all holders keep, on every device */
    struct hs_trend children; /* the memory that is the child processes' own */
    struct hs_trend threads;  /* the number of Python threads */
    struct {
        struct hs_trend count, bytes;
    } resources[HS_RESOURCE_KINDS];
    double seconds_to_limit; /* negative if nothing grows or no limit is known */
};

/* What `show` and `why` answer. */
struct hs_inspection {
    struct hs_holder subject; /* with its contents */
    hs_addr address;
    bool is_why; /* the question was what keeps it, so the chains come first */
};

struct hs_report {
    struct hs_process_row process;
    hs_string_list devices;
    int64_t python_objects, tensors;
    struct hs_usage totals;
    hs_holder_list holders; /* all of them: they add up to `totals`; formats choose the top ones */
    HS_LIST(struct hs_tracked) tracked;
    struct hs_evidence *evidence; /* evidence/evidence.h; NULL in an inspection */
    HS_LIST(struct hs_finding) findings;
    HS_LIST(struct hs_excuse) excused;
    struct hs_conclusion conclusion;
    struct hs_resident_memory memory;
    HS_LIST(struct hs_child_row) children;
    HS_LIST(struct hs_resource_row) resources; /* largest first */
    bool knows_open_files, knows_residency;
    HS_LIST(struct hs_stack) stacks;
    HS_LIST(struct hs_sample) timeline;
    struct hs_model_memory *model_memory; /* layers/model_memory.h; NULL without torch */
    struct hs_gpu_memory *gpu_memory;     /* gpu/gpu_memory.h; NULL in an inspection */
    struct hs_peak *peak;                 /* layers/peak.h; NULL unless the look waited for a step's peak */
    struct hs_growth *growth;             /* or NULL */
    struct hs_per_call *per_call;         /* growth/per_call.h; NULL unless this is a leak test */
    struct hs_inspection *inspection;     /* or NULL; if set, formats print this and not the holders */
    hs_string_list warnings;
    struct hs_arena arena;
};

/* An empty report whose figures are all unknown, or NULL. */
struct hs_report *hs_report_create(void);
void hs_report_destroy(struct hs_report *report);
void hs_report_destroy_at(struct hs_report **report);
#define HS_AUTO_REPORT HS_CLEANUP(hs_report_destroy_at)
void hs_report_add_warning(struct hs_report *report, const char *format, ...) HS_PRINTF(2, 3);
/* Over all devices. */
int64_t hs_usage_tensor_bytes(const struct hs_report *report, const struct hs_usage *usage);

/* A process of a job, or a whole node, that could not be inspected. */
struct hs_missing_process {
    const char *host; /* or NULL */
    int64_t pid;      /* or HS_UNKNOWN */
    const char *reason;
};
typedef HS_VEC(struct hs_missing_process) hs_missing_processes;

/* The reports of several processes of one job, side by side. */
struct hs_job_report {
    HS_LIST(struct hs_report *) ranks; /* by rank, then by host and pid */
    /* The one that differs from the others, or NULL; its holder that differs most; and a sentence on that. */
    const struct hs_report *outlier;
    const char *outlier_path, *outlier_message;
    hs_missing_processes missing; /* borrowed */
    struct hs_arena arena;
};
