/* A malloc that has jemalloc's symbol and none of its layout, as a future version might. It never frees. */
#include <stddef.h>
#include <string.h>
#include <sys/mman.h>

enum {
    HEAP_BYTES = 1 << 30,
    HEADER_BYTES = 16,
};

int mallctl;

void *malloc(size_t size)
{
    static char *next;
    if (!next)
        next = mmap(NULL, HEAP_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1,
                    0);
    char *block = next + HEADER_BYTES;
    memcpy(next, &size, sizeof(size));
    next = block + (size + HEADER_BYTES - 1) / HEADER_BYTES * HEADER_BYTES;
    return block;
}

void *calloc(size_t count, size_t size)
{
    return malloc(count * size);
}

void *realloc(void *block, size_t size)
{
    size_t old_size = 0;
    if (!block)
        return malloc(size);
    memcpy(&old_size, (char *)block - HEADER_BYTES, sizeof(old_size));
    return memcpy(malloc(size), block, old_size < size ? old_size : size);
}

void free(void *block)
{
    (void)block;
}
