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

/*
 * process_vm_readv pins what it reads, and since Linux 5.19 pinning a page that is shared with a forked child
 * gives the process a copy of its own. Reading a job with workers that way would double its memory.
 */
static bool can_pin(const struct hs_remote *remote, hs_addr address, size_t size)
{
    uint64_t page_size = (uint64_t)sysconf(_SC_PAGESIZE);
    struct hs_range pages = {hs_align_down(address, page_size), hs_align_up(address + size, page_size)};
    HS_AUTO_VEC hs_page_runs runs = {0};
    return remote->can_read_directly && size > page_size && hs_pagemap_read(remote->pagemap, pages, &runs) &&
           runs.count == 1 && runs.items[0].flags & HS_PAGE_EXCLUSIVE &&
           runs.items[0].range.start == pages.start && runs.items[0].range.end == pages.end;
}

size_t hs_remote_read(const struct hs_remote *remote, hs_addr address, void *out, size_t size)
{
    size_t done = can_pin(remote, address, size) ? read_all(remote, true, address, out, size) : 0;
    return done + hs_remote_read_carefully(remote, address + done, (char *)out + done, size - done);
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
