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

#include "base/parallel.h"

/* Linux aligns a mapping to huge pages, and moves them whole, only if its length is a multiple of this. */
#define HUGE_PAGE (2 * HS_MIB)
#define HUGE_PAGE_WORTHWHILE (3 * HS_MIB / 2)
#define FAULT_PIECE_BYTES (2 * HUGE_PAGE)
#define SMALLEST_PAGE (4 * HS_KIB)
#define LARGEST_BLOCK (UINT64_C(1) << 46)

/* ASan watches only what comes from malloc, and ThreadSanitizer does not follow mremap. */
#if defined(HS_FUZZING) || defined(__SANITIZE_THREAD__)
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
    uint32_t mapped_units; /* of HS_ALLOC_LARGE; a mapping starts with a page for this header */
};

static atomic_uint_fast64_t anonymous_bytes, failures, countdown;
static uint64_t budget;
static const char *spool;
static bool is_budget_chosen;

void hs_alloc_set_budget(uint64_t bytes, const char *spool_folder)
{
    budget = bytes;
    spool = spool_folder;
    is_budget_chosen = bytes;
}

void hs_alloc_set_default_budget(uint64_t bytes, const char *spool_folder)
{
    if (is_budget_chosen)
        return;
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

static size_t length_of(const struct header *header)
{
    return header->backing == BACKING_MALLOC ? header->size : header->mapped_units * HS_ALLOC_LARGE;
}

static size_t length_for(size_t size)
{
    return hs_align_up(size + page_size(), size < HUGE_PAGE_WORTHWHILE ? HS_ALLOC_LARGE : HUGE_PAGE);
}

static void *finish(void *block, size_t size, size_t length, enum backing backing)
{
    *header_of(block) = (struct header){size, backing, (uint32_t)(length / HS_ALLOC_LARGE)};
    if (backing != BACKING_SPOOL)
        anonymous_bytes += length;
    return block;
}

/* The first `old_length` bytes are counted already. */
static void *finish_anonymous(char *mapping, size_t size, size_t old_length)
{
    if (mapping == MAP_FAILED)
        return fail();
    size_t length = length_for(size);
    if (size >= HUGE_PAGE_WORTHWHILE)
        (void)madvise(mapping, length, MADV_HUGEPAGE);
    anonymous_bytes -= old_length;
    return finish(mapping + page_size(), size, length, BACKING_ANONYMOUS);
}

static void *map_spool(size_t size, size_t length)
{
    char path[PATH_MAX];
    if (!spool || snprintf(path, sizeof(path), "%s/heapscope-spool-XXXXXX", spool) >= (int)sizeof(path))
        return fail();
    int file = mkostemp(path, O_CLOEXEC);
    if (file < 0)
        return fail();
    unlink(path);
    char *mapping = MAP_FAILED;
    /* Reserving the blocks now turns a full disk into a failed allocation, not a SIGBUS later. */
    if (posix_fallocate(file, 0, (off_t)length) == 0)
        mapping = mmap(NULL, length, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    close(file);
    return mapping == MAP_FAILED ? fail() : finish(mapping + page_size(), size, length, BACKING_SPOOL);
}

static void *allocate(size_t size, bool is_growing)
{
    if (size < SMALLEST_MAPPED) {
        struct header *header = calloc(1, sizeof(*header) + size);
        return header ? finish(header + 1, size, size, BACKING_MALLOC) : fail();
    }
    size_t length = length_for(size);
    /* A spooled block must be copied to grow, so it is given spare room that makes this rare. */
    if (!fits_budget(length))
        return map_spool(size, is_growing ? 2 * length : length);
    return finish_anonymous(mmap(NULL, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0),
                            size, 0);
}

void *hs_alloc(size_t count, size_t size)
{
    size_t bytes = 0;
    return admit(count, size, &bytes) ? allocate(bytes, false) : fail();
}

static void touch_pages(void *block, struct hs_slice slice)
{
    for (size_t offset = slice.first; offset < slice.end; offset += SMALLEST_PAGE)
        ((volatile uint8_t *)block)[offset] = 0;
}

void hs_fault_in(void *block, size_t size)
{
    hs_parallel_slices(size, FAULT_PIECE_BYTES, touch_pages, block);
}

void *hs_alloc_faulted(size_t count, size_t size)
{
    void *block = hs_alloc(count, size);
    if (block && header_of(block)->backing == BACKING_ANONYMOUS && count * size > FAULT_PIECE_BYTES)
        hs_fault_in(block, count * size);
    return block;
}

void *hs_resize(void *block, size_t count, size_t size)
{
    size_t bytes = 0;
    if (!admit(count, size, &bytes))
        return fail();
    if (!block)
        return allocate(bytes, false);

    struct header old = *header_of(block);
    size_t old_length = length_of(&old);
    size_t length = length_for(bytes);
    if (old.backing == BACKING_SPOOL && length <= old_length)
        return finish(block, bytes, old_length, BACKING_SPOOL);
    if (old.backing == BACKING_ANONYMOUS && (length <= old_length || fits_budget(length - old_length)))
        return finish_anonymous(mremap((char *)block - page_size(), old_length, length, MREMAP_MAYMOVE),
                                bytes, old_length);
    void *moved = allocate(bytes, true);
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
        anonymous_bytes -= length_of(header);
    if (header->backing == BACKING_MALLOC)
        free(header);
    else
        munmap((char *)block - page_size(), length_of(header));
}

/* Gives the spare block, or NULL, and counts it against the budget again. */
static void *reclaim(struct hs_spare_block *spare)
{
    void *block = spare->block;
    spare->block = NULL;
    anonymous_bytes += block ? length_of(header_of(block)) : 0;
    return block;
}

void hs_spare_block_give(struct hs_spare_block *spare, void *block)
{
    hs_spare_block_deinit(spare);
    if (block && header_of(block)->backing == BACKING_ANONYMOUS &&
        madvise(block, length_of(header_of(block)) - page_size(), MADV_FREE) == 0) {
        anonymous_bytes -= length_of(header_of(block));
        spare->block = block;
    } else {
        hs_free(block);
    }
}

void *hs_spare_block_take(struct hs_spare_block *spare, size_t size)
{
    if (size < SMALLEST_MAPPED || !fits_budget(length_for(size)))
        hs_spare_block_deinit(spare);
    void *block = reclaim(spare);
    void *resized = hs_resize(block, size, 1);
    if (!resized)
        hs_free(block);
    return resized;
}

void hs_spare_block_deinit(struct hs_spare_block *spare)
{
    hs_free(reclaim(spare));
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
