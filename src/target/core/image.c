#include "target/core/image.h"

#include <errno.h>
#include <sys/mman.h>
#include <sys/stat.h>

struct hs_error *hs_image_init(struct hs_image *image, int file, const char *name)
{
    *image = (struct hs_image){0};
    struct stat status;
    if (fstat(file, &status) != 0)
        return hs_error_errno(errno, "cannot read %s", name);
    if (status.st_size == 0)
        return NULL;
    void *bytes = mmap(NULL, (size_t)status.st_size, PROT_READ, MAP_PRIVATE, file, 0);
    if (bytes == MAP_FAILED)
        return hs_error_errno(errno, "cannot map %s", name);
    *image = (struct hs_image){bytes, (uint64_t)status.st_size};
    return NULL;
}

void hs_image_deinit(struct hs_image *image)
{
    if (image->bytes)
        munmap((void *)image->bytes, image->size);
    *image = (struct hs_image){0};
}
