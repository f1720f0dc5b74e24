#include "capture/unrelated.h"

#include "base/ranges.h"
#include "target/modules.h"

/* CUDA's libraries hold hundreds of megabytes of kernels, in their constants and in their data alike. */
#define LARGEST_UNEXAMINED_MODULE (16 * HS_MIB)

static bool mentions_python_or_torch(struct hs_memory *memory, struct hs_range table)
{
    static const char PYTHON[] = "\0PyErr_";
    static const char TORCH[] = "N3c10";
    for (hs_addr at = hs_align_down(table.start, HS_GRANULE); at < table.end; at += HS_GRANULE) {
        const uint8_t *bytes = hs_memory_at(memory, at);
        if (bytes && (memmem(bytes, HS_GRANULE, PYTHON, sizeof(PYTHON) - 1) ||
                      memmem(bytes, HS_GRANULE, TORCH, sizeof(TORCH) - 1)))
            return true;
    }
    return false;
}

bool hs_module_is_unrelated(struct hs_target *target, const struct hs_module *module)
{
    if (module->is_executable || hs_range_size(module->range) <= LARGEST_UNEXAMINED_MODULE)
        return false;
    HS_AUTO_VEC hs_ranges tables = {0};
    hs_module_symbol_ranges(target, module, &tables);
    hs_vec_each (table, &tables)
        if (mentions_python_or_torch(&target->memory, *table))
            return false;
    return true;
}
