#include "target/core/span.h"

#include <errno.h>
#include <sys/mman.h>
#include <sys/stat.h>

struct hs_error *hs_span_map(struct hs_span *span, int file, const char *name)
{
    *span = (struct hs_span){0};
    struct stat status;
    if (fstat(file, &status) != 0)
        return hs_error_errno(errno, "cannot read %s", name);
    if (status.st_size == 0)
        return NULL;
    void *bytes = mmap(NULL, (size_t)status.st_size, PROT_READ, MAP_PRIVATE, file, 0);
    if (bytes == MAP_FAILED)
        return hs_error_errno(errno, "cannot map %s", name);
    *span = (struct hs_span){bytes, (uint64_t)status.st_size};
    return NULL;
}

void hs_span_unmap(struct hs_span *span)
{
    if (span->bytes)
        munmap((void *)span->bytes, span->size);
    *span = (struct hs_span){0};
}
