/*
 * The small files of /proc/PID. Each parser takes bytes that need no terminator, and trusts none of them.
 * `pid` may be a thread's id. maps.h and pagemap.h cover the address space.
 */
#pragma once

#include "base/error.h"
#include "base/text.h"
#include "base/vec.h"

typedef HS_VEC(int64_t) hs_pids;

/* Opens /proc/PID/NAME for reading, with any further open flags. Gives -1 and errno on failure. */
int hs_proc_open(int64_t pid, const char *name, int flags);
/* Replaces `text` by the file's content, or by where the link points. False, with errno, on failure. */
bool hs_proc_read(int64_t pid, const char *name, struct hs_text *text);
bool hs_proc_read_link(int64_t pid, const char *name, struct hs_text *text);
/* Replaces `text` by the arguments, joined by spaces. */
bool hs_proc_command(int64_t pid, struct hs_text *text);

/* Takes the next line off the front of the bytes from `*next` to `end`, and gives where it ends. */
const char *hs_proc_take_line(const char **next, const char *end);
/* Takes a number, after any blanks. False if there is none, or it overflows. */
bool hs_proc_take_number(const char **next, const char *end, unsigned base, uint64_t *number);

/*
 * The number on the line that starts with `key` and a colon or space, as in status, smaps_rollup, meminfo and
 * memory.stat. Kilobytes become bytes. HS_UNKNOWN if there is no such line.
 */
int64_t hs_proc_field(const char *bytes, size_t length, const char *key);

struct hs_proc_status {
    char name[64];
    char state; /* R, S, D, T, t, Z, X or I */
    int64_t process, parent, tracer;
    int64_t inner_pid; /* in its own pid namespace */
    int64_t user_id, effective_user_id, group_id;
    int64_t threads, seccomp;
    int64_t rss, anonymous, swap; /* HS_UNKNOWN in a kernel thread or a zombie */
    uint64_t capabilities, permitted_capabilities;
};

void hs_proc_parse_status(const char *bytes, size_t length, struct hs_proc_status *status);
bool hs_proc_status(int64_t pid, struct hs_proc_status *status);

struct hs_proc_stat {
    char state;
    int64_t parent;
    bool is_kernel_thread;
    bool is_fork;         /* it has not called exec since it was forked */
    uint64_t start_ticks; /* with the pid, this names a process for good */
};

bool hs_proc_parse_stat(const char *bytes, size_t length, struct hs_proc_stat *stat);
bool hs_proc_stat(int64_t pid, struct hs_proc_stat *stat);
/* Seconds since 1970. */
double hs_proc_start_time(const struct hs_proc_stat *stat);

/* The value of a variable in the bytes of `environ`, or NULL. Only a value that ends in NUL is given. */
const char *hs_environ_value(const char *bytes, size_t length, const char *name);
/* The rank that a launcher (torchrun, Slurm, MPI) gave the process, or HS_UNKNOWN. */
int64_t hs_environ_rank(const char *bytes, size_t length);
/* A process that multiprocessing started inherits its parent's variables, so it has no rank that way. */
int64_t hs_proc_rank(int64_t pid);
/* Whether it has joined a group of torch.distributed. */
bool hs_proc_is_in_process_group(int64_t pid);

/* These append. Threads are in the order of their creation. */
bool hs_proc_threads(int64_t pid, hs_pids *threads);
/* Every process below `pid`, parents before their children. */
void hs_proc_descendants(int64_t pid, hs_pids *pids);
/* A thread through which the process's memory can be seen: `pid`, unless that thread has exited. Else 0. */
int64_t hs_proc_living_thread(int64_t pid);
