/* Finds Python processes: all that can be seen, or those below a launcher such as a shell, uv or torchrun. */
#pragma once

#include "base/arena.h"
#include "base/error.h"
#include "base/vec.h"

enum hs_process_role {
    HS_PROCESS_MAIN,
    HS_PROCESS_WORKER,   /* a main process started it to help: a DataLoader worker, a compiler pool */
    HS_PROCESS_LAUNCHER, /* it only starts the main processes: torchrun, accelerate launch */
};

struct hs_python_process {
    int64_t pid, parent;
    int64_t inner_pid; /* in its own pid namespace */
    int64_t user_id;
    int64_t rank, rss; /* or HS_UNKNOWN */
    enum hs_process_role role;
    bool is_readable; /* if not, only its name says that it is Python */
    bool has_torch;
    const char *command; /* inert */
};

/* Parents come before their children. A zeroed one is empty. */
struct hs_python_processes {
    struct hs_python_process *items;
    size_t count, capacity;
    struct hs_arena arena;
};

void hs_python_processes_deinit(struct hs_python_processes *processes);
const char *hs_process_role_name(enum hs_process_role role);

/* Sets the roles in a list that the caller filled, in which each is still a main process. */
void hs_discover_assign_roles(struct hs_python_processes *processes);

/* Every Python process that /proc shows. */
struct hs_error *hs_discover_all(struct hs_python_processes *processes);
/* Those of them that belong to a Slurm job, by its number. */
struct hs_error *hs_discover_slurm_job(const char *job, struct hs_python_processes *processes);
/* The main processes at or below `pid`, by rank. It is an error if there is none. */
struct hs_error *hs_discover_ranks(int64_t pid, struct hs_python_processes *processes);
/*
 * The process that a user means by `pid`: itself if it is Python and no launcher, else the only main process
 * below it. If there are several, the error lists them.
 */
struct hs_error *hs_discover_one(int64_t pid, int64_t *python);
