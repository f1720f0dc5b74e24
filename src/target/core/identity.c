#include "target/core/identity.h"

#include <string.h>

#define MOST_COMPARED_BYTES HS_MIB
#define NOTE_ALIGNMENT 4

bool hs_binary_is_elf(struct hs_span start)
{
    return start.size >= sizeof(Elf64_Ehdr) && memcmp(start.bytes, ELFMAG, SELFMAG) == 0 &&
           start.bytes[EI_CLASS] == ELFCLASS64;
}

bool hs_binary_header(struct hs_span start, size_t index, Elf64_Phdr *header)
{
    Elf64_Ehdr file;
    if (!hs_binary_is_elf(start))
        return false;
    memcpy(&file, start.bytes, sizeof(file));
    const uint8_t *table = hs_span_at(start, file.e_phoff, (index + 1) * sizeof(*header));
    if (!table || index >= file.e_phnum)
        return false;
    memcpy(header, table + index * sizeof(*header), sizeof(*header));
    return true;
}

static struct hs_span build_id_in(struct hs_span notes)
{
    Elf64_Nhdr note;
    for (uint64_t at = 0; hs_span_at(notes, at, sizeof(note));) {
        memcpy(&note, notes.bytes + at, sizeof(note));
        const uint8_t *owner = hs_span_at(notes, at + sizeof(note), sizeof(ELF_NOTE_GNU));
        at += sizeof(note) + hs_align_up(note.n_namesz, NOTE_ALIGNMENT);
        const uint8_t *content = hs_span_at(notes, at, note.n_descsz);
        if (note.n_type == NT_GNU_BUILD_ID && owner && content &&
            memcmp(owner, ELF_NOTE_GNU, sizeof(ELF_NOTE_GNU)) == 0)
            return (struct hs_span){content, note.n_descsz};
        at += hs_align_up(note.n_descsz, NOTE_ALIGNMENT);
    }
    return (struct hs_span){0};
}

struct hs_span hs_binary_build_id(struct hs_span start)
{
    /* A kernel core holds only a binary's first page. Reading no more gives the same answer for every
     * core. */
    start.size = HS_MIN(start.size, 4 * HS_KIB);
    struct hs_span build_id = {0};
    Elf64_Phdr header;
    for (size_t index = 0; !build_id.size && hs_binary_header(start, index, &header); index++) {
        const uint8_t *notes = hs_span_at(start, header.p_offset, header.p_filesz);
        if (header.p_type == PT_NOTE && notes)
            build_id = build_id_in((struct hs_span){notes, header.p_filesz});
    }
    return build_id;
}

/* patchelf moves a binary's contents and leaves its build id, so the id alone proves too little. */
static bool is_loaded_alike(struct hs_span loaded, struct hs_span file)
{
    Elf64_Phdr expected;
    Elf64_Phdr found;
    for (size_t index = 0; hs_binary_header(loaded, index, &expected); index++)
        if (!hs_binary_header(file, index, &found) || memcmp(&expected, &found, sizeof(found)) != 0 ||
            (found.p_type == PT_LOAD && !hs_span_at(file, found.p_offset, found.p_filesz)))
            return false;
    return true;
}

bool hs_binary_matches(struct hs_span loaded, struct hs_span file)
{
    if (!hs_binary_is_elf(file) || !is_loaded_alike(loaded, file))
        return false;
    struct hs_span expected = hs_binary_build_id(loaded);
    struct hs_span found = hs_binary_build_id(file);
    if (expected.size)
        return expected.size == found.size && memcmp(expected.bytes, found.bytes, found.size) == 0;
    return memcmp(loaded.bytes, file.bytes, HS_MIN(HS_MIN(loaded.size, file.size), MOST_COMPARED_BYTES)) == 0;
}
