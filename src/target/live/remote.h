/*
 * Reads another process's memory, by process_vm_readv or through /proc/PID/mem, whichever is allowed. It
 * reads what it is told to: the caller keeps it off devices and untouched pages. Reads are safe from any
 * thread.
 */
#pragma once

#include "base/common.h"

struct hs_remote {
    int64_t pid;
    int64_t thread; /* one that is alive: /proc and the reads go through it */
    int memory;     /* or -1 */
    int pagemap;    /* or -1 */
    bool can_read_directly;
};

/* Gives 0, or the errno of the refusal. Call deinit whatever it gives. */
int hs_remote_init(struct hs_remote *remote, int64_t pid, int64_t thread);
void hs_remote_deinit(struct hs_remote *remote);

/* Gives how many bytes it read before the first that it could not. Pages shared with a fork stay shared. */
size_t hs_remote_read(const struct hs_remote *remote, hs_addr address, void *out, size_t size);
/* Slower for large reads, but it never reads a new program that has taken over the pid. */
size_t hs_remote_read_carefully(const struct hs_remote *remote, hs_addr address, void *out, size_t size);
/* Whether the address space that it was opened on has gone, by exit or exec. */
bool hs_remote_is_gone(const struct hs_remote *remote);
