#include "layout/find/shipped.h"

#include <ctype.h>
#include <string.h>

#include "layout/file/format.h"
#include "layout/find/embedded.h"
#include "layout/layout_private.h"

enum {
    NUMBER_WEIGHT = 1000 /* how much more a version's number counts than the next one */
};

static void append_part(struct hs_text *text, const char *separator, const char *part)
{
    hs_text_append(text, separator);
    for (size_t i = 0; part[i] && i < HS_NAME_PART_SIZE - 1; i++)
        hs_text_append_bytes(text, isalnum((unsigned char)part[i]) || part[i] == '.' ? &part[i] : "_", 1);
}

void hs_layout_name_append(struct hs_text *text, const struct hs_layout_identity *identity)
{
    append_part(text, "", identity->package);
    append_part(text, "-", identity->version);
    if (*identity->abi)
        append_part(text, "-", identity->abi);
    append_part(text, "-", identity->machine);
}

static bool take_part(const char **text, const char *ends, char part[HS_NAME_PART_SIZE])
{
    size_t length = strcspn(*text, ends);
    if (!(*text)[length] || length >= HS_NAME_PART_SIZE)
        return false;
    memcpy(part, *text, length);
    *text += length + 1;
    return true;
}

bool hs_layout_name_parse(const char *file_name, struct hs_layout_name *name)
{
    *name = (struct hs_layout_name){0};
    return hs_ends_with(file_name, HS_LAYOUT_SUFFIX) && take_part(&file_name, "-", name->package) &&
           take_part(&file_name, "-", name->version) &&
           (!strchr(file_name, '-') || take_part(&file_name, "-", name->abi)) &&
           take_part(&file_name, ".", name->machine);
}

static int by_name(const void *left, const void *right)
{
    const struct hs_shipped *a = left, *b = right;
    int by_machine = strcmp(b->name.machine, a->name.machine);
    return by_machine ? by_machine : strverscmp(a->file_name, b->file_name);
}

void hs_shipped_all(hs_shipped_list *list)
{
    for (const struct hs_embedded_file *file = hs_embedded_files; file->name; file++) {
        struct hs_shipped shipped = {.file_name = hs_base_name(file->name), .bytes = file->bytes};
        shipped.size = (uintptr_t)file->end - (uintptr_t)file->bytes;
        if (hs_layout_name_parse(shipped.file_name, &shipped.name))
            hs_vec_push(list, shipped);
    }
    hs_vec_sort(list, by_name);
}

static uint64_t position(struct hs_version version)
{
    uint64_t sum = 0;
    for (unsigned i = 0; i < HS_VERSION_NUMBERS; i++)
        sum = sum * NUMBER_WEIGHT + version.numbers[i];
    return sum;
}

/* The newer wins a tie. */
static int by_nearness(const void *left, const void *right)
{
    const struct hs_shipped *a = left, *b = right;
    if (a->shared_numbers != b->shared_numbers)
        return HS_ORDER(b->shared_numbers, a->shared_numbers);
    return a->distance != b->distance ? HS_ORDER(a->distance, b->distance) : by_name(b, a);
}

static bool has_machine(const hs_shipped_list *all, const struct hs_layout_identity *wanted)
{
    hs_vec_each (shipped, all)
        if (strcmp(shipped->name.package, wanted->package) == 0 &&
            strcmp(shipped->name.machine, wanted->machine) == 0)
            return true;
    return false;
}

static bool has_abi(const struct hs_shipped *shipped, const struct hs_layout_identity *wanted)
{
    return *wanted->abi ? strcmp(shipped->name.abi, wanted->abi) == 0
                        : strcmp(shipped->name.abi, HS_ABI_FREE_THREADED) != 0;
}

void hs_shipped_near(const struct hs_layout_identity *wanted, hs_shipped_list *list)
{
    HS_AUTO_VEC hs_shipped_list all = {0};
    hs_shipped_all(&all);
    struct hs_version version = hs_version_parse(wanted->version);
    /* Where the target's version lacks a number, the newest release is the likeliest match. */
    for (unsigned i = version.count; i < HS_VERSION_NUMBERS; i++)
        version.numbers[i] = NUMBER_WEIGHT - 1;
    bool is_known_machine = has_machine(&all, wanted);
    hs_vec_each (shipped, &all) {
        if (strcmp(shipped->name.package, wanted->package) != 0 ||
            (is_known_machine && strcmp(shipped->name.machine, wanted->machine) != 0) ||
            !has_abi(shipped, wanted))
            continue;
        struct hs_version own = hs_version_parse(shipped->name.version);
        shipped->shared_numbers = hs_version_shared_numbers(own, version);
        shipped->distance =
            HS_MAX(position(own), position(version)) - HS_MIN(position(own), position(version));
        hs_vec_push(list, *shipped);
    }
    hs_vec_sort(list, by_nearness);
}

struct hs_error *hs_shipped_complete(struct hs_layout *layout, struct hs_text *bytes)
{
    HS_AUTO_VEC hs_shipped_list near = {0};
    HS_AUTO_LAYOUT struct hs_layout *lender = NULL;
    hs_shipped_near(hs_layout_identity(layout), &near);
    if (near.count && near.items[0].shared_numbers >= HS_MINOR_NUMBERS) {
        HS_TRY(hs_layout_read(near.items[0].bytes, near.items[0].size, "shipped", &lender));
        hs_layout_borrow(layout, lender);
    }
    return hs_layout_write(layout, false, bytes);
}
