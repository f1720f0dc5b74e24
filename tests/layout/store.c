#include "layout/store.h"

#include <elf.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "support/unit.h"

static struct hs_target *empty_target(enum hs_source source)
{
    static const struct hs_target_operations operations = {0};
    setenv("XDG_CACHE_HOME", "/nonexistent", true);
    struct hs_target *target;
    ck_assert_ptr_null(hs_target_create(source, &operations, NULL, NULL, &target));
    target->machine = EM_X86_64;
    return target;
}

/* `context` is how the version that passes starts. */
static struct hs_error *check_version(void *context, const struct hs_layout *layout)
{
    return hs_starts_with(hs_layout_identity(layout)->version, context)
               ? NULL
               : hs_error_new(HS_ERROR_UNSUPPORTED, "the sizes differ");
}

static void check_found(struct hs_target *target, struct hs_layout_request request, const char *expected)
{
    HS_AUTO_LAYOUT struct hs_layout *layout = NULL;
    struct hs_error *error = hs_layout_find(target, &request, NULL, &layout);
    const struct hs_layout_identity *identity = layout ? hs_layout_identity(layout) : NULL;
    HS_AUTO_FREE char *found = identity
                                   ? hs_format("%s %s %s", identity->version, identity->abi, identity->origin)
                                   : hs_strdup(error->message);
    ck_assert_msg(strstr(found, expected), "found \"%s\", not \"%s\"", found, expected);
    hs_error_destroy(error);
}

static void check_fresh(struct hs_layout_request request, const char *expected, size_t warnings)
{
    struct hs_target *target = empty_target(HS_SOURCE_CORE);
    check_found(target, request, expected);
    ck_assert_uint_eq(target->warnings.count, warnings);
    hs_target_destroy(target);
}

static struct hs_layout_request wanting(const char *package, const char *version, const char *abi,
                                        const char *passes)
{
    return (struct hs_layout_request){.package = package,
                                      .version = version,
                                      .abi = abi,
                                      .check = check_version,
                                      .context = (void *)passes};
}

HS_TEST(layout_store, takes_the_shipped_layout_of_the_release_and_abi)
{
    check_fresh(wanting("torch", "2.3.1+cu121", "precxx11", ""), "2.3.1 precxx11 shipped", 0);
    check_fresh(wanting("torch", "2.3.1", "cxx11", ""), "2.3.1 cxx11 shipped", 0);
    check_fresh(wanting("cpython", "3.12.1", NULL, ""), "3.12.1  shipped", 0);
}

HS_TEST(layout_store, the_nearest_says_so_and_warns_beyond_a_patch_release)
{
    check_fresh(wanting("torch", "2.3.0", "precxx11", ""), "2.3.1 precxx11 nearest", 0);
    check_fresh(wanting("torch", "2.3.0a0+git1234", "cxx11", ""), "2.3.1 cxx11 nearest", 1);
    check_fresh(wanting("torch", "2.99.0", "cxx11", ""), "cxx11 nearest", 1);
    check_fresh(wanting("numpy", "1", NULL, ""), "1.26.4  nearest", 0);
}

HS_TEST(layout_store, a_layout_that_fails_its_check_is_never_taken)
{
    check_fresh(wanting("torch", "2.3.1", "precxx11", "9"),
                "no type layout fits torch 2.3.1 on x86_64: the sizes", 0);
    check_fresh(wanting("cpython", "3.12.1", NULL, "3.11"), "no type layout fits", 0);
    check_fresh(wanting("cpython", "3.99.0", NULL, ""), "no type layout fits cpython 3.99.0", 0);
}

HS_TEST(layout_store, another_machines_layout_is_only_the_nearest)
{
    struct hs_target *target = empty_target(HS_SOURCE_CORE);
    target->machine = EM_RISCV;
    check_found(target, wanting("cpython", "3.12.1", NULL, ""), "3.12.1  nearest");
    check_found(target, wanting("cpython", "3.12.1", NULL, ""), "3.12.1  nearest");
    ck_assert_uint_eq(target->warnings.count, 1);
    hs_target_destroy(target);
}

HS_TEST(layout_store, a_machine_with_layouts_of_its_own_takes_no_others)
{
    struct hs_target *target = empty_target(HS_SOURCE_CORE);
    target->machine = EM_AARCH64;
    check_found(target, wanting("cpython", "3.11.2", NULL, ""), "3.11.2  shipped");
    check_found(target, wanting("torch", "2.3.1", "precxx11", ""),
                "no type layout fits torch 2.3.1 on aarch64");
    hs_target_destroy(target);
}

HS_TEST(layout_store, a_dump_brings_its_own_unless_that_is_damaged)
{
    static const char own[] =
        "heapscope-layout 1\npackage cpython\nversion 3.99.0\nabi \nmachine x86_64\nend\n";
    struct hs_target *dump = empty_target(HS_SOURCE_DUMP);
    hs_target_attach(dump, "layout.cpython", own, strlen(own));
    check_found(dump, wanting("cpython", "3.12.1", NULL, ""), "3.99.0  dump");
    hs_target_attach(dump, "layout.cpython", own, strlen(own) - 1);
    check_found(dump, wanting("cpython", "3.12.1", NULL, ""), "3.12.1  shipped");
    hs_target_destroy(dump);
}
