#include "fuzz/support/patches.h"

#include <ctype.h>
#include <elf.h>
#include <inttypes.h>
#include <limits.h>

#include "analysis/notes.h"
#include "layout/file/format.h"

#define WORD sizeof(uint64_t)

/* Of the 256 kinds, all below these patch memory. */
enum kind {
    KIND_NOTE = 216,
    KIND_SEGMENT = 240,
    KIND_LAYOUT = 244,
    KIND_SUPERVISOR = 250,
    KIND_FAILED_READ = 253,
};

enum value {
    VALUE_NASTY,
    VALUE_SMALL,
    VALUE_POWER,
    VALUE_NEARBY,      /* a little more or less than it was */
    VALUE_FLIPPED,     /* in one bit */
    VALUE_BYTE,        /* changed in one byte, for narrow fields and text */
    VALUE_ITSELF,      /* a pointer to the place, or to the start of what holds it */
    VALUE_SIBLING,     /* what the same code read elsewhere, so of the same type: this makes loops */
    VALUE_OTHER_WORD,  /* what any code read */
    VALUE_OTHER_PLACE, /* a pointer to where any code read */
    VALUE_COUNT,
};

static const uint64_t NASTY[] = {
    0,
    1,
    UINT64_MAX,
    INT64_MAX,
    UINT64_C(1) << 63,
    UINT64_C(1) << 60,
    UINT32_MAX,
    INT32_MAX,
    HS_ADDRESS_LIMIT,
    HS_ADDRESS_LIMIT - HS_GRANULE,
    0 - HS_GRANULE,
    0 - WORD,
    UINT64_C(0x1b5b324a0a7fc280), /* text that a terminal would act on */
    UINT64_C(0x7ff0000000000000), /* infinity */
};

static const struct fuzz_event *read_at(const struct fuzz_patcher *patcher, uint64_t site, uint64_t sample)
{
    return fuzz_site_sample(&patcher->reads.items[site % patcher->reads.count], sample);
}

/* A few words to either side of what was read are in reach too. */
static hs_addr word_near(const struct fuzz_event *read, uint8_t choice)
{
    enum {
        FIRST_BEYOND = 224,
        WORDS_BEFORE = 8
    };
    hs_addr start = hs_align_down(read->address, WORD);
    if (choice >= FIRST_BEYOND)
        return start + (choice - FIRST_BEYOND) * WORD - WORDS_BEFORE * WORD;
    return start + choice % HS_MAX(read->size / WORD, 1) * WORD;
}

static uint64_t word_at(const struct fuzz_patcher *patcher, hs_addr address)
{
    return hs_span_word(hs_elf_core_bytes_from(&patcher->subject.core, address), 0);
}

static uint64_t new_value(const struct fuzz_patcher *patcher, struct fuzz_patch patch, hs_addr address,
                          uint64_t old)
{
    uint64_t low = patch.argument % (UINT8_MAX + 1);
    uint64_t high = patch.argument / (UINT8_MAX + 1);
    uint64_t power = UINT64_C(1) << low % (WORD * CHAR_BIT);
    switch (patch.value % VALUE_COUNT) {
    case VALUE_NASTY:
        return NASTY[patch.argument % HS_COUNT(NASTY)];
    case VALUE_SMALL:
        return patch.argument >> high % (2 * CHAR_BIT);
    case VALUE_POWER:
        return power - high % 2;
    case VALUE_NEARBY:
        return old + ((uint64_t)(int8_t)low << high % CHAR_BIT);
    case VALUE_FLIPPED:
        return old ^ power;
    case VALUE_BYTE:
        return old ^ low << high % WORD * CHAR_BIT;
    case VALUE_ITSELF:
        return address - (low % WORD << high % 3) * WORD;
    case VALUE_SIBLING:
        return word_at(patcher, word_near(read_at(patcher, patch.place, low), patch.word));
    case VALUE_OTHER_WORD:
        return word_at(patcher, word_near(read_at(patcher, patch.argument, patch.sample), 0));
    default:
        return read_at(patcher, patch.argument, patch.sample)->address;
    }
}

/* Notes are taken by type, as there are far more of some. Numbers come before strings or after them. */
static const uint8_t *word_of_note(const struct hs_elf_core *core, struct fuzz_patch patch)
{
    enum {
        TYPES = 16
    };
    HS_AUTO_VEC HS_VEC(struct hs_span) notes = {0};
    hs_vec_each (note, &core->notes)
        if (note->type % TYPES == patch.sample % TYPES && note->content.size >= WORD)
            hs_vec_push(&notes, note->content);
    if (!notes.count)
        return NULL;
    struct hs_span note = notes.items[patch.place % notes.count];
    uint64_t offset = patch.word / 2 % (note.size / WORD) * WORD;
    return note.bytes + (patch.word % 2 ? note.size - WORD - offset : offset);
}

static const uint8_t *word_of_segment(const struct hs_elf_core *core, struct fuzz_patch patch)
{
    uint64_t table = hs_span_word(core->image, offsetof(Elf64_Ehdr, e_phoff));
    uint64_t entry = table + patch.place % core->segments.count * sizeof(Elf64_Phdr);
    return hs_span_at(core->image, entry + patch.word * WORD % sizeof(Elf64_Phdr), WORD);
}

void fuzz_patch_file(struct fuzz_patcher *patcher, struct fuzz_patch patch)
{
    const struct hs_elf_core *core = &patcher->subject.core;
    hs_addr address = word_near(read_at(patcher, patch.place, patch.sample), patch.word);
    const uint8_t *found = NULL;
    if (patch.kind < KIND_NOTE)
        found = hs_span_at(hs_elf_core_bytes_from(core, address), 0, WORD);
    else if (patch.kind < KIND_SEGMENT)
        found = word_of_note(core, patch);
    else if (patch.kind < KIND_LAYOUT)
        found = word_of_segment(core, patch);
    if (!found)
        return;
    struct fuzz_original original = {(uint8_t *)found, hs_word(found, 0)};
    uint64_t value = new_value(patcher, patch, address, original.value);
    hs_vec_push(&patcher->originals, original);
    memcpy(original.place, &value, WORD);
}

void fuzz_patches_undo(struct fuzz_patcher *patcher)
{
    while (patcher->originals.count) {
        struct fuzz_original original = hs_vec_pop(&patcher->originals);
        memcpy(original.place, &original.value, WORD);
    }
    fuzz_reads.countdown = 0;
}

/* Changes one number in the text of a layout that the dump carries. */
static void patch_layout(const struct fuzz_patcher *patcher, struct fuzz_patch patch,
                         struct hs_target *target)
{
    static const char *const NAMES[] = {"layout.cpython", "layout.cpython", "layout.torch", "layout.numpy"};
    const char *name = NAMES[patch.sample % HS_COUNT(NAMES)];
    const struct hs_attachment *attached = hs_target_attachment(target, name);
    HS_AUTO_LAYOUT struct hs_layout *layout = NULL;
    if (!attached || fuzz_is_refused(hs_layout_read(attached->bytes, attached->size, "dump", &layout)))
        return;
    HS_AUTO_TEXT struct hs_text old = {0};
    HS_AUTO_TEXT struct hs_text changed = {0};
    hs_layout_write_text(layout, &old);
    char *rest = old.items + (patch.place * (UINT8_MAX + UINT64_C(1)) + patch.word) % old.count;
    while (*rest && !((*rest == ' ' || *rest == '=') && isdigit(rest[1])))
        rest++;
    if (!*rest++)
        return;
    hs_text_append_bytes(&changed, old.items, (size_t)(rest - old.items));
    uint64_t value = new_value(patcher, patch, 0, strtoull(rest, &rest, 0));
    hs_text_printf(&changed, "%" PRId64 "%s", (int64_t)value, rest);
    hs_target_attach(target, name, changed.items, changed.count);
}

static void add_supervisor_notes(const struct fuzz_patcher *patcher, struct fuzz_patch patch,
                                 struct hs_target *target)
{
    hs_addr exception = read_at(patcher, patch.place, patch.sample)->address;
    uint64_t timeline[] = {1, 0, HS_MIB, patch.place, HS_GIB, UINT16_MAX, HS_KIB};
    uint64_t *word = &timeline[patch.word % HS_COUNT(timeline)];
    *word = new_value(patcher, patch, 0, *word);
    hs_target_attach(target, HS_NOTE_EXCEPTION, &exception, sizeof(exception));
    hs_target_attach(target, HS_NOTE_TIMELINE, timeline, sizeof(timeline));
    hs_target_attach(target, HS_NOTE_TRIGGER, word, sizeof(*word));
}

void fuzz_patch_target(const struct fuzz_patcher *patcher, struct fuzz_patch patch, struct hs_target *target)
{
    if (patch.kind >= KIND_FAILED_READ)
        fuzz_reads.countdown = read_at(patcher, patch.place, patch.sample)->number;
    else if (patch.kind >= KIND_SUPERVISOR)
        add_supervisor_notes(patcher, patch, target);
    else if (patch.kind >= KIND_LAYOUT)
        patch_layout(patcher, patch, target);
}
