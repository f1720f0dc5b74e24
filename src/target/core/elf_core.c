#include "target/core/elf_core.h"

#include <gelf.h>

#include "base/ranges.h"
#include "target/memory.h"

/* Far above what vm.max_map_count is ever set to. */
#define MOST_HEADERS (UINT64_C(1) << 22)
#define MOST_NOTES (UINT64_C(1) << 21)
#define MOST_NOTE_SEGMENTS 64
#define MOST_NOTE_BYTES HS_GIB
#define MOST_FILE_BYTES (UINT64_C(1) << 46)

static struct hs_error *not_a_core(const char *name, const char *what)
{
    return hs_error_remedy(hs_error_new(HS_ERROR_UNSUPPORTED, "%s is %s", name, what),
                           "Name a core from the kernel or gcore, or a file from `heapscope dump`.\n"
                           "For a process that is still running, use `heapscope attach PID`.");
}

static struct hs_error *other_machine(const char *name, const char *what)
{
    return hs_error_remedy(
        hs_error_new(HS_ERROR_UNSUPPORTED, "%s is %s", name, what),
        "heapscope reads 64-bit little-endian processes, such as those of x86-64 and aarch64.");
}

static struct hs_error *corrupt(const char *name, const char *why)
{
    return hs_error_remedy(hs_error_new(HS_ERROR_CORRUPT, "%s is damaged: %s", name, why),
                           "Copy it again from where it was written, or take a new one.");
}

struct hs_error *hs_elf_core_identify(struct hs_span start, const char *name)
{
    Elf64_Ehdr header = {0};
    if (start.size == 0)
        return not_a_core(name, "empty");
    memcpy(&header, start.bytes, HS_MIN(start.size, sizeof(header)));
    if (memcmp(header.e_ident, ELFMAG, SELFMAG) != 0)
        return not_a_core(name, "not a core file");
    if (start.size < sizeof(Elf32_Ehdr))
        return corrupt(name, "it is truncated inside its ELF header");
    if (header.e_ident[EI_DATA] != ELFDATA2LSB)
        return other_machine(name, "from a big-endian machine");
    if (header.e_type != ET_CORE)
        return not_a_core(name, "an executable or a library, not a core");
    if (header.e_ident[EI_CLASS] != ELFCLASS64)
        return other_machine(name, "the core of a 32-bit process");
    return NULL;
}

/*
 * Past 65,534 headers their number is kept at the end of the file, where truncation takes it first. But the
 * table always runs up to the first of the contents that it describes.
 */
static uint64_t count_headers(Elf *elf, const GElf_Ehdr *header, struct hs_span image)
{
    size_t count = header->e_phnum;
    if (count != PN_XNUM || (elf_getphdrnum(elf, &count) == 0 && count > PN_XNUM))
        return count;
    uint64_t contents = UINT64_MAX;
    for (count = 0; count <= MOST_HEADERS; count++) {
        Elf64_Phdr entry;
        uint64_t offset = header->e_phoff + count * sizeof(entry);
        const uint8_t *bytes = hs_span_at(image, offset, sizeof(entry));
        if (offset + sizeof(entry) > contents)
            break;
        if (!bytes)
            return count + 1;
        memcpy(&entry, bytes, sizeof(entry));
        if (entry.p_filesz)
            contents = HS_MIN(contents, entry.p_offset);
    }
    return count;
}

static uint64_t present_bytes(const struct hs_elf_core *core, const Elf64_Phdr *entry)
{
    return HS_MIN(entry->p_filesz, core->image.size - HS_MIN(core->image.size, entry->p_offset));
}

static struct hs_error *add_notes(struct hs_elf_core *core, Elf *elf, const Elf64_Phdr *entry,
                                  const char *name)
{
    uint64_t size = present_bytes(core, entry);
    Elf_Data *data = size ? elf_getdata_rawchunk(elf, (int64_t)entry->p_offset, size, ELF_T_NHDR) : NULL;
    GElf_Nhdr note;
    size_t owner_at = 0;
    size_t content_at = 0;
    for (size_t next = 0; data && (next = gelf_getnote(data, next, &note, &owner_at, &content_at)) > 0;) {
        const uint8_t *notes = core->image.bytes + entry->p_offset;
        const char *owner = (const char *)notes + owner_at;
        if (core->notes.count == MOST_NOTES)
            return corrupt(name, "it has impossibly many notes");
        if (!note.n_namesz || owner[note.n_namesz - 1])
            owner = "";
        if (!hs_vec_push(&core->notes,
                         (struct hs_note){owner, note.n_type, {notes + content_at, note.n_descsz}}))
            return hs_error_no_memory();
    }
    return NULL;
}

static struct hs_error *add_segment(struct hs_elf_core *core, const Elf64_Phdr *entry, const char *name)
{
    /* The vsyscall page lies in the kernel's half. */
    if (entry->p_vaddr >= HS_ADDRESS_LIMIT || !entry->p_memsz)
        return NULL;
    if (entry->p_memsz > HS_ADDRESS_LIMIT - entry->p_vaddr || entry->p_filesz > entry->p_memsz)
        return corrupt(name, "a segment has an impossible size");
    if (entry->p_vaddr % HS_GRANULE || entry->p_memsz % HS_GRANULE)
        return corrupt(name, "a segment is not made of whole pages");
    struct hs_segment segment = {
        .range = {entry->p_vaddr, entry->p_vaddr + entry->p_memsz},
        .permissions = entry->p_flags,
        .offset = entry->p_offset,
        .written = entry->p_filesz,
        .present = present_bytes(core, entry),
    };
    core->missing_bytes += segment.written - segment.present;
    return hs_vec_push(&core->segments, segment) ? NULL : hs_error_no_memory();
}

static int by_offset(const void *left, const void *right)
{
    return HS_ORDER(((const struct hs_segment *)left)->offset, ((const struct hs_segment *)right)->offset);
}

static int by_address(const void *left, const void *right)
{
    return HS_ORDER(((const struct hs_segment *)left)->range.start,
                    ((const struct hs_segment *)right)->range.start);
}

/* Segments that shared bytes of the file would let a small file stand for any amount of memory. */
static struct hs_error *sort_segments(struct hs_elf_core *core, const char *name)
{
    uint64_t end = 0;
    hs_vec_sort(&core->segments, by_offset);
    hs_vec_each (segment, &core->segments) {
        if (segment->written && segment->offset < end)
            return corrupt(name, "two of its segments overlap in the file");
        if (segment->written)
            end = segment->offset + segment->written;
    }
    end = 0;
    hs_vec_sort(&core->segments, by_address);
    hs_vec_each (segment, &core->segments) {
        if (segment->range.start < end)
            return corrupt(name, "two of its segments overlap in memory");
        end = segment->range.end;
    }
    return NULL;
}

static struct hs_error *read_headers(struct hs_elf_core *core, Elf *elf, const char *name)
{
    GElf_Ehdr header;
    if (!elf || !gelf_getehdr(elf, &header) || header.e_phentsize != sizeof(Elf64_Phdr))
        return corrupt(name, "its ELF header is not valid");
    core->machine = header.e_machine;
    uint64_t count = count_headers(elf, &header, core->image);
    if (count == 0 || count > MOST_HEADERS)
        return corrupt(name, count ? "it has impossibly many segments" : "it has no segments");
    const uint8_t *table = hs_span_at(core->image, header.e_phoff, count * sizeof(Elf64_Phdr));
    if (!table)
        return corrupt(name, "it is truncated inside its table of segments");

    uint64_t note_bytes = 0;
    uint64_t note_segments = 0;
    for (uint64_t index = 0; index < count; index++) {
        Elf64_Phdr entry;
        memcpy(&entry, table + index * sizeof(entry), sizeof(entry));
        if (entry.p_filesz && (entry.p_offset > MOST_FILE_BYTES || entry.p_filesz > MOST_FILE_BYTES))
            return corrupt(name, "a segment has an impossible size");
        if (entry.p_filesz)
            core->expected_size = HS_MAX(core->expected_size, entry.p_offset + entry.p_filesz);
        if (entry.p_type == PT_LOAD)
            HS_TRY(add_segment(core, &entry, name));
        if (entry.p_type != PT_NOTE)
            continue;
        note_bytes += present_bytes(core, &entry);
        if (note_bytes > MOST_NOTE_BYTES || ++note_segments > MOST_NOTE_SEGMENTS)
            return corrupt(name, "its notes are impossibly large");
        HS_TRY(add_notes(core, elf, &entry, name));
    }
    return sort_segments(core, name);
}

struct hs_error *hs_elf_core_init(struct hs_elf_core *core, struct hs_span image, const char *name)
{
    *core = (struct hs_elf_core){.image = image};
    HS_TRY(hs_elf_core_identify(image, name));
    elf_version(EV_CURRENT);
    Elf *elf = elf_memory((char *)image.bytes, image.size);
    struct hs_error *error = read_headers(core, elf, name);
    elf_end(elf);
    return error;
}

void hs_elf_core_deinit(struct hs_elf_core *core)
{
    hs_vec_deinit(&core->segments);
    hs_vec_deinit(&core->notes);
}

const struct hs_segment *hs_elf_core_segment_at(const struct hs_elf_core *core, hs_addr address)
{
    size_t index = hs_vec_search_range(&core->segments, address);
    const struct hs_segment *segment = index < core->segments.count ? &core->segments.items[index] : NULL;
    return segment && segment->range.start <= address ? segment : NULL;
}

struct hs_span hs_elf_core_bytes_from(const struct hs_elf_core *core, hs_addr address)
{
    const struct hs_segment *segment = hs_elf_core_segment_at(core, address);
    uint64_t skipped = segment ? address - segment->range.start : 0;
    if (!segment || skipped >= segment->present)
        return (struct hs_span){0};
    return (struct hs_span){core->image.bytes + segment->offset + skipped, segment->present - skipped};
}
