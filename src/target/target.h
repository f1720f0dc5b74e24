/*
 * A process as the walkers see it: bytes, mappings, modules, and facts about the process. A live process, a
 * snapshot, a core, a dump and gdb each fill in this same value, so one engine serves them all.
 *
 * Strings are raw bytes from the target unless marked inert. A figure that a source cannot tell is
 * HS_UNKNOWN.
 */
#pragma once

#include "base/arena.h"
#include "base/error.h"
#include "base/warnings.h"
#include "target/memory.h"

/* The most that the parts of resident memory can account for. */
#define HS_MOST_RESIDENT_BYTES (UINT64_C(8) << 40)

enum hs_source {
    HS_SOURCE_LIVE,     /* read page by page while it runs: only for what does not change */
    HS_SOURCE_SNAPSHOT, /* copied during one pause */
    HS_SOURCE_CORE,
    HS_SOURCE_DUMP,
    HS_SOURCE_DEBUGGER,
};

enum hs_mapping_flags {
    HS_MAPPING_READ = 1 << 0,
    HS_MAPPING_WRITE = 1 << 1,
    HS_MAPPING_EXECUTE = 1 << 2,
    HS_MAPPING_SHARED = 1 << 3,
    HS_MAPPING_FILE = 1 << 4,
    HS_MAPPING_DEVICE = 1 << 5,  /* never read */
    HS_MAPPING_DELETED = 1 << 6, /* the file has gone, or was replaced; the name has no " (deleted)" */
};

struct hs_mapping {
    struct hs_range range;
    unsigned flags;
    uint64_t file_offset;
    const char *name;       /* a path, "[heap]", "[stack]", or "" */
    int64_t resident_bytes; /* as the kernel counted them */
    int64_t anonymous_bytes;
    uint64_t device, inode; /* of the file; 0 if unknown */
};

typedef HS_VEC(struct hs_mapping) hs_mappings;

/* An ELF executable or library that is loaded. */
struct hs_module {
    const char *path; /* in the target's own mount namespace */
    struct hs_range range;
    hs_addr bias;
    const char *build_id; /* hexadecimal, or NULL */
    bool is_executable;
};

struct hs_thread {
    int64_t id;
    hs_addr stack_pointer, thread_pointer; /* 0 if unknown */
};

typedef HS_VEC(struct hs_thread) hs_threads;

/* One process of the job's tree below the target. */
struct hs_child {
    int64_t pid, parent;
    int64_t inner_pid; /* as the target knows it, in its pid namespace */
    const char *name;
    bool is_fork; /* it has not called exec since the target forked it */
    int64_t rss, pss, uss;
    hs_ranges copied; /* sorted: the target's pages of which this child now has a private copy */
};

/* A descriptor of a file that takes room for as long as it is open: a memfd, or a file that was deleted. */
struct hs_open_file {
    int64_t descriptor;
    uint64_t identity; /* the same for all descriptors of one file */
    const char *name;
    int64_t bytes;     /* what it has allocated, less what the process maps of it */
    bool is_in_memory; /* and not on a disk */
};

/* Another process on a GPU. */
struct hs_gpu_neighbour {
    int64_t pid, bytes;
    const char *name; /* or NULL */
};

enum {
    HS_MOST_GPU_NEIGHBOURS = 4
};

/* What the driver says of one GPU that the target can see. */
struct hs_gpu_use {
    const char *device; /* as the target numbers it: "cuda:0" */
    int64_t process_bytes, total_bytes, free_bytes;
    int64_t others_bytes; /* of the other processes that the driver lists; unknown if one may be the target */
    struct {
        struct hs_gpu_neighbour items[HS_MOST_GPU_NEIGHBOURS];
        size_t count;
    } neighbours;     /* the largest of them */
    bool is_outdated; /* the target took or returned memory between its snapshot and these figures */
};

#define HS_UNKNOWN_GPU_USE                            \
    ((struct hs_gpu_use){.process_bytes = HS_UNKNOWN, \
                         .total_bytes = HS_UNKNOWN,   \
                         .free_bytes = HS_UNKNOWN,    \
                         .others_bytes = HS_UNKNOWN})

struct hs_process {
    int64_t pid;
    const char *command;    /* the arguments, joined by spaces */
    const char *executable; /* or NULL */
    const char *host;       /* or NULL */
    int64_t rank;           /* from RANK and its like in the environment */
    int64_t user_id;
    double started_at, captured_at; /* seconds since 1970; 0 if unknown */
    double pause_seconds;           /* negative if heapscope did not pause it */
    int signal;                     /* the one that ended it, or 0 */
    int64_t rss, pss, uss, swap;
    int64_t memory_limit, memory_used; /* the nearest cgroup's, or the machine's */
};

/* Named bytes that travel with a target into its dump, such as its layouts or a supervisor's timeline. */
struct hs_attachment {
    const char *name;
    const void *bytes;
    size_t size;
};

struct hs_target;

/* What differs between sources besides their pager. Any member may be NULL. */
struct hs_target_operations {
    /* Opens a file as the target sees it, for reading. Gives -1 if it is missing or not to be trusted. */
    int (*open_file)(struct hs_target *target, const char *path);
    void (*destroy)(void *state);
};

struct hs_target {
    enum hs_source source;
    uint16_t machine; /* EM_X86_64, EM_AARCH64 */
    uint64_t page_size;
    struct hs_memory memory;
    struct hs_process process;
    hs_mappings mappings;             /* sorted and disjoint */
    HS_VEC(struct hs_module) modules; /* sorted */
    hs_threads threads;
    hs_ranges resident; /* sorted and disjoint: the pages that were in RAM; empty if the source cannot tell */
    /* Of a snapshot, sorted and disjoint: what was copied, and anonymous pages that are zeros without a copy.
     */
    hs_ranges copied, untouched;
    HS_VEC(struct hs_child) children;
    HS_VEC(struct hs_open_file) open_files;
    bool knows_open_files;
    HS_VEC(struct hs_gpu_use) gpus;
    HS_VEC(struct hs_attachment) attachments;
    int64_t missing_bytes; /* memory that the source should have and lacks, as in a truncated core */
    hs_warnings warnings;  /* inert; every layer adds to these, and the report shows them */
    struct hs_allocators *allocators; /* see hs_allocators_of */
    struct hs_arena arena;            /* owns the strings above */
    const struct hs_target_operations *operations;
    void *state; /* the source's own; also the pager's context */
};

/* An empty target whose facts are all unknown. It owns `state` from here on, even if this fails. */
struct hs_error *hs_target_create(enum hs_source source, const struct hs_target_operations *operations,
                                  hs_pager *pager, void *state, struct hs_target **target);
void hs_target_destroy(struct hs_target *target);

const struct hs_mapping *hs_mapping_at(const hs_mappings *mappings, hs_addr address);
const struct hs_mapping *hs_target_mapping_at(const struct hs_target *target, hs_addr address);
/* Whether mappings cover all of `range`, with no gap. */
bool hs_target_is_mapped(const struct hs_target *target, struct hs_range range);
int hs_target_open_file(struct hs_target *target, const char *path);
/*
 * More items than all of its containers can have together. It follows the bytes that the source really
 * holds: a mapping can claim terabytes and cost nothing.
 */
uint64_t hs_target_most_items(const struct hs_target *target);
/* How many bytes of `range` were in RAM. */
uint64_t hs_target_resident_in(const struct hs_target *target, struct hs_range range);

/* Copies both name and bytes, in place of any attachment of that name. */
void hs_target_attach(struct hs_target *target, const char *name, const void *bytes, size_t size);
const struct hs_attachment *hs_target_attachment(const struct hs_target *target, const char *name);
