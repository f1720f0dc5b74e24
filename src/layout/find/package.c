#include "layout/find/package.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "layout/find/embedded.h"

enum {
    DECIMAL = 10,
    MOST_VERSION_NUMBER = 999
};

static const struct hs_package packages[] = {
    {
        .name = "cpython",
        .probe = "probes/cpython.c",
        .roots = "probes/cpython.roots",
        .marker = "patchlevel.h",
        .companions = (const char *const[]){"_queue.", "_asyncio.", "array.", NULL},
        .probe_bytes = 128 * HS_MIB,
        .alike_numbers = 3, /* the interpreter's state moves between patch releases */
        .least_numbers = 2,
    },
    {
        .name = "torch",
        .probe = "probes/torch.cpp",
        .roots = "probes/torch.roots",
        .is_cpp = true,
        .marker = "c10/core/TensorImpl.h",
        .companions = (const char *const[]){"libc10.so", "libtorch_cpu.so", "libtorch_python.so", NULL},
        .probe_bytes = 3 * HS_GIB,
        .alike_numbers = 2,
    },
    {
        .name = "numpy",
        .probe = "probes/numpy.c",
        .roots = "probes/numpy.roots",
        .marker = "numpy/ndarraytypes.h",
        .companions = (const char *const[]){NULL},
        .probe_bytes = 128 * HS_MIB,
        .alike_numbers = 1, /* its ABI is fixed within a major version */
    },
};

struct hs_error *hs_package_named(const char *name, const struct hs_package **package)
{
    for (*package = packages; *package < packages + HS_COUNT(packages); ++*package)
        if (strcmp((*package)->name, name) == 0)
            return NULL;
    return hs_error_remedy(hs_error_new(HS_ERROR_USAGE, "there are no layouts for a package '%s'", name),
                           "The packages are cpython, torch and numpy.");
}

const char *hs_package_file(const char *name)
{
    for (const struct hs_embedded_file *file = hs_embedded_files; file->name; file++)
        if (strcmp(file->name, name) == 0)
            return file->bytes;
    return "";
}

struct hs_version hs_version_parse(const char *text)
{
    struct hs_version version = {0};
    while (text && isdigit((unsigned char)*text) && version.count < HS_VERSION_NUMBERS) {
        char *end;
        unsigned long number = strtoul(text, &end, DECIMAL);
        version.numbers[version.count++] = (unsigned)HS_MIN(number, MOST_VERSION_NUMBER);
        version.is_release = !*end || *end == '+';
        text = *end == '.' ? end + 1 : NULL;
    }
    return version;
}

unsigned hs_version_shared_numbers(struct hs_version a, struct hs_version b)
{
    unsigned shared = 0;
    while (shared < a.count && shared < b.count && a.numbers[shared] == b.numbers[shared])
        shared++;
    return shared;
}
