/* Preloaded into heapscope, this makes the kernel answer as older ones do. */
#include <errno.h>
#include <stdarg.h>
#include <stdint.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    SCAN_WORDS = 12,
    FIRST_MASK_WORD = 8,
    PAGE_IS_GUARD = 1 << 8
};

/* Before Linux 4.7, waitid rejects __WALL, and without it sees only main threads. */
int waitid(idtype_t idtype, id_t id, siginfo_t *infop, int options)
{
    if (options & __WALL)
        errno = EINVAL;
    else if (idtype == P_PID && syscall(SYS_tgkill, id, id, 0) != 0 && errno == ESRCH)
        errno = ECHILD;
    else
        return (int)syscall(SYS_waitid, idtype, id, infop, options, NULL);
    return -1;
}

/* Linux 6.13 and 6.14 have guard regions, but PAGEMAP_SCAN has no category for them. */
int ioctl(int fd, unsigned long request, ...)
{
    va_list rest;
    va_start(rest, request);
    const uint64_t *words = va_arg(rest, uint64_t *);
    va_end(rest);
    for (int index = FIRST_MASK_WORD; request == _IOWR('f', 16, uint64_t[SCAN_WORDS]) && index < SCAN_WORDS;
         index++)
        if (words[index] & PAGE_IS_GUARD) {
            errno = EINVAL;
            return -1;
        }
    return (int)syscall(SYS_ioctl, fd, request, words);
}
