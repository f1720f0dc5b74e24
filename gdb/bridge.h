/*
 * What heapscope.py calls, through ctypes, to run the engine inside gdb. The script mirrors these structs.
 * The bridge never prints or exits, and calls back only on the caller's thread.
 */
#pragma once

#include "base/common.h"

#define HS_GDB_EXPORT __attribute__((visibility("default")))

/* A callback that raises sets nothing, so every answer starts as HS_GDB_STOP. */
enum hs_gdb_answer {
    HS_GDB_STOP,
    HS_GDB_YES,
    HS_GDB_NO,
};

struct hs_gdb_thread {
    int64_t id;
    uint64_t stack_pointer, thread_pointer;
};

/* gdb's inferior: a core if `core` is set, else a remote process if `maps` is, else a local process. */
struct hs_gdb_inferior {
    int64_t pid;
    const char *core, *sysroot, *executable;
    /* The text of a remote process's files in /proc. All but `maps` may be empty. */
    const char *maps, *status, *command;
    uint64_t machine;
    const struct hs_gdb_thread *threads;
    size_t thread_count;

    void (*read)(uint64_t address, void *out, size_t size, int *answer);
    /* Opens a copy of a small file of the remote machine. */
    void (*fetch)(const char *path, int *file);
    void (*tick)(int *answer);
};

struct hs_gdb_request {
    int argument_count;
    char **arguments; /* the words of a question (cli/question.h) */
    int allows_colour;
    /* Exactly one of these two is called. `paths` has a line for each holder, for completion. */
    void (*succeed)(const char *output, const char *paths);
    void (*fail)(const char *message);
};

/* The first call analyses `inferior`, which must stay valid. Later calls reuse that, until hs_gdb_forget. */
HS_GDB_EXPORT void hs_gdb_run(const struct hs_gdb_inferior *inferior, const struct hs_gdb_request *request);
HS_GDB_EXPORT void hs_gdb_forget(void);
