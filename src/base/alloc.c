#include "base/alloc.h"

#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define HUGE_PAGE_WORTHWHILE (4 * HS_MIB)
#define LARGEST_BLOCK (UINT64_C(1) << 46)

/* The sanitizers watch only what comes from malloc. */
#ifdef HS_FUZZING
#define SMALLEST_MAPPED LARGEST_BLOCK
#else
#define SMALLEST_MAPPED HS_ALLOC_LARGE
#endif

enum backing {
    BACKING_MALLOC,
    BACKING_ANONYMOUS,
    BACKING_SPOOL
};

/* Sits just before each block. */
struct header {
    _Alignas(16) size_t size;
    enum backing backing;
};

static atomic_uint_fast64_t anonymous_bytes, failures, countdown;
static uint64_t budget;
static const char *spool;

void hs_alloc_set_budget(uint64_t bytes, const char *spool_folder)
{
    budget = bytes;
    spool = spool_folder;
}

const char *hs_spool_folder(void)
{
    const char *folder = getenv("TMPDIR");
    if (folder && *folder)
        return folder;
    return access("/var/tmp", W_OK) == 0 ? "/var/tmp" : "/tmp";
}

uint64_t hs_alloc_failures(void)
{
    return failures;
}

void hs_alloc_fail_nth(uint64_t n)
{
    countdown = n;
}

static void *fail(void)
{
    failures++;
    return NULL;
}

static bool admit(size_t count, size_t size, size_t *bytes)
{
    if (countdown && --countdown == 0)
        return false;
    return !__builtin_mul_overflow(count, size, bytes) && *bytes <= LARGEST_BLOCK;
}

static bool fits_budget(size_t more)
{
    return !budget || anonymous_bytes + more <= budget;
}

static size_t page_size(void)
{
    return (size_t)sysconf(_SC_PAGESIZE);
}

static struct header *header_of(void *block)
{
    return (struct header *)block - 1;
}

static void *finish(void *block, size_t size, enum backing backing)
{
    *header_of(block) = (struct header){.size = size, .backing = backing};
    if (backing != BACKING_SPOOL)
        anonymous_bytes += size;
    return block;
}

static void *finish_anonymous(char *mapping, size_t size)
{
    if (mapping == MAP_FAILED)
        return fail();
    if (size >= HUGE_PAGE_WORTHWHILE)
        (void)madvise(mapping, size + page_size(), MADV_HUGEPAGE);
    return finish(mapping + page_size(), size, BACKING_ANONYMOUS);
}

static void *map_spool(size_t size)
{
    char path[PATH_MAX];
    if (!spool || snprintf(path, sizeof(path), "%s/heapscope-spool-XXXXXX", spool) >= (int)sizeof(path))
        return fail();
    int file = mkostemp(path, O_CLOEXEC);
    if (file < 0)
        return fail();
    unlink(path);
    size_t length = size + page_size();
    char *mapping = MAP_FAILED;
    /* Reserving the blocks now turns a full disk into a failed allocation, not a SIGBUS later. */
    if (posix_fallocate(file, 0, (off_t)length) == 0)
        mapping = mmap(NULL, length, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    close(file);
    return mapping == MAP_FAILED ? fail() : finish(mapping + page_size(), size, BACKING_SPOOL);
}

static void *allocate(size_t size)
{
    if (size < SMALLEST_MAPPED) {
        struct header *header = calloc(1, sizeof(*header) + size);
        return header ? finish(header + 1, size, BACKING_MALLOC) : fail();
    }
    if (!fits_budget(size))
        return map_spool(size);
    return finish_anonymous(
        mmap(NULL, size + page_size(), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), size);
}

void *hs_alloc(size_t count, size_t size)
{
    size_t bytes = 0;
    return admit(count, size, &bytes) ? allocate(bytes) : fail();
}

void *hs_resize(void *block, size_t count, size_t size)
{
    size_t bytes = 0;
    if (!admit(count, size, &bytes))
        return fail();
    if (!block)
        return allocate(bytes);

    struct header old = *header_of(block);
    if (old.backing == BACKING_ANONYMOUS && (bytes <= old.size || fits_budget(bytes - old.size))) {
        char *mapping =
            mremap((char *)block - page_size(), old.size + page_size(), bytes + page_size(), MREMAP_MAYMOVE);
        if (mapping != MAP_FAILED)
            anonymous_bytes -= old.size;
        return finish_anonymous(mapping, bytes);
    }
    void *moved = allocate(bytes);
    if (moved) {
        memcpy(moved, block, HS_MIN(bytes, old.size));
        hs_free(block);
    }
    return moved;
}

void hs_free(void *block)
{
    if (!block)
        return;
    struct header *header = header_of(block);
    if (header->backing != BACKING_SPOOL)
        anonymous_bytes -= header->size;
    if (header->backing == BACKING_MALLOC)
        free(header);
    else
        munmap((char *)block - page_size(), header->size + page_size());
}

char *hs_strdup(const char *string)
{
    size_t size = strlen(string) + 1;
    char *copy = hs_alloc(size, 1);
    return copy ? memcpy(copy, string, size) : NULL;
}

char *hs_format(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(NULL, 0, format, arguments);
    va_end(arguments);
    char *string = length < 0 ? NULL : hs_alloc((size_t)length + 1, 1);
    if (string) {
        va_start(arguments, format);
        (void)vsnprintf(string, (size_t)length + 1, format, arguments);
        va_end(arguments);
    }
    return string;
}
