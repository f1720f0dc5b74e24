#include "target/live/remote.h"

#include <errno.h>
#include <sys/uio.h>
#include <unistd.h>

#include "base/file.h"
#include "target/proc/pagemap.h"
#include "target/proc/proc.h"

static ssize_t read_directly(const struct hs_remote *remote, hs_addr address, void *out, size_t size)
{
    struct iovec here = {out, size};
    struct iovec there = {(void *)(uintptr_t)address, size}; /* NOLINT(performance-no-int-to-ptr) */
    return process_vm_readv((pid_t)remote->thread, &here, 1, &there, 1, 0);
}

int hs_remote_init(struct hs_remote *remote, int64_t pid, int64_t thread)
{
    *remote = (struct hs_remote){.pid = pid, .thread = thread, .pagemap = hs_pagemap_open(thread)};
    remote->memory = hs_proc_open(thread, "mem", 0);
    int refusal = errno;
    /* Nothing is mapped at address 0, and the kernel checks permission before it finds that out. */
    char byte = 0;
    remote->can_read_directly = read_directly(remote, 0, &byte, 1) >= 0 || errno == EFAULT;
    return remote->can_read_directly || remote->memory >= 0 ? 0 : refusal;
}

void hs_remote_deinit(struct hs_remote *remote)
{
    hs_close_at(&remote->memory);
    hs_close_at(&remote->pagemap);
    remote->memory = remote->pagemap = -1;
}

static size_t read_all(const struct hs_remote *remote, bool directly, hs_addr address, char *out, size_t size)
{
    size_t done = 0;
    while (done < size) {
        ssize_t length = directly ? read_directly(remote, address + done, out + done, size - done)
                                  : pread(remote->memory, out + done, size - done, (off_t)(address + done));
        if (length <= 0)
            break;
        done += (size_t)length;
    }
    return done;
}

size_t hs_remote_read(const struct hs_remote *remote, hs_addr address, void *out, size_t size)
{
    return read_all(remote, remote->can_read_directly, address, out, size);
}

size_t hs_remote_read_carefully(const struct hs_remote *remote, hs_addr address, void *out, size_t size)
{
    return read_all(remote, remote->memory < 0, address, out, size);
}

bool hs_remote_is_gone(const struct hs_remote *remote)
{
    char byte = 0;
    if (remote->memory >= 0)
        return pread(remote->memory, &byte, 1, 0) == 0;
    return read_directly(remote, 0, &byte, 1) < 0 && errno == ESRCH;
}
