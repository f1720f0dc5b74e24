/* The slow work on one process, a plan or a capture, done in a thread so that the supervisor never blocks. */
#pragma once

#include <pthread.h>

#include "analysis/notes.h"
#include "base/text.h"
#include "capture/snapshot/plan.h"
#include "capture/supervisor/folder.h"
#include "capture/supervisor/tracee.h"

/* In the order of their importance. */
enum hs_task_kind {
    HS_TASK_NONE,
    HS_TASK_PLAN,
    HS_TASK_FIRST_BASELINE,
    HS_TASK_LATER_BASELINE,
    HS_TASK_GPU_COPY, /* it writes no file: see gpu_copy.c */
    HS_TASK_PEER,     /* another process of the job has failed */
    HS_TASK_LIMIT,
    HS_TASK_EXCEPTION,
    HS_TASK_DEATH,
    HS_TASK_KINDS
};

/* What all tasks share. */
struct hs_task_shared {
    const struct hs_folder *folder;
    double max_pause_seconds;
    bool is_memory_low;      /* memory is too short for threads that compress */
    int wake;                /* an eventfd, written whenever a task gets further */
    pthread_mutex_t writing; /* one compressor's memory at a time */
    /* The job is about to be killed, perhaps with the supervisor: keep it paused until its dumps are safe. */
    atomic_bool is_urgent;
    atomic_int unwritten; /* captures near the limit that are in progress */
};

struct hs_task_request {
    enum hs_task_kind kind;
    hs_addr exception;
    struct hs_gpu_request gpu_request;
    bool uses_gpu_copy;
    struct hs_text trigger;
};

struct hs_supervised_task {
    /* Set by the caller. */
    struct hs_task_shared *shared;
    struct hs_tracee *tracee;
    struct hs_copy_plan *plan; /* the task's alone while it runs; the task fills an empty one */
    struct hs_task_request request;
    struct hs_text path, timeline;
    /* A copy to write in place of a new one. HS_TASK_GPU_COPY leaves its own here, for the caller to take. */
    struct hs_target *gpu_copy;
    atomic_bool is_cancelled;

    atomic_bool is_copied; /* the process is needed no longer */
    atomic_bool is_done;
    struct hs_error *error;
    uint64_t copied_bytes;
    pthread_t thread;
};

/* Once is_done is set, the caller joins `thread`, and owns `error`. */
struct hs_error *hs_task_start(struct hs_supervised_task *task);
void hs_task_deinit(struct hs_supervised_task *task);
