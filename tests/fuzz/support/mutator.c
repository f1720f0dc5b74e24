/* How libFuzzer changes an input that is a list of patches. */
#include "fuzz/support/patches.h"

size_t LLVMFuzzerCustomMutator(uint8_t *bytes, size_t size, size_t most, unsigned seed);
size_t LLVMFuzzerMutate(uint8_t *bytes, size_t size, size_t most);

/* An execution is dear and most patches change little, so each mutation brings in many new ones. */
size_t LLVMFuzzerCustomMutator(uint8_t *bytes, size_t size, size_t most, unsigned seed)
{
    const size_t unit = sizeof(struct fuzz_patch);
    if (size >= unit && rand_r(&seed) % 4 == 0)
        return LLVMFuzzerMutate(bytes, size, most);
    for (int left = 1 << rand_r(&seed) % 6; left && most >= unit; left--) {
        bool appends = size < unit || (size + unit <= most && rand_r(&seed) % 2);
        size_t start = (appends ? size / unit : (size_t)rand_r(&seed) % (size / unit)) * unit;
        for (size_t index = start; index < start + unit; index++)
            bytes[index] = (uint8_t)rand_r(&seed);
        size = HS_MAX(size, start + unit);
    }
    return size;
}
