#include "capture/dump.h"

#include <elf.h>
#include <sched.h>
#include <sys/stat.h>
#include <zstd.h>

#include "base/file.h"
#include "base/ranges.h"
#include "capture/dump_contents.h"
#include "target/core/dump_notes.h"

#define BUFFER_SIZE (128 * HS_KIB)
#define BYTES_PER_TICK (4 * HS_MIB)

enum {
    COMPRESSION_LEVEL = 1,
    MOST_WORKERS = 4, /* each costs some 6 MB */
};

struct writer {
    struct hs_new_file file;
    ZSTD_CCtx *zstd;
    uint8_t *buffer;
    uint64_t plain_size, packed_size;
};

static void writer_deinit(struct writer *writer)
{
    hs_new_file_deinit(&writer->file);
    ZSTD_freeCCtx(writer->zstd);
    hs_free(writer->buffer);
}

static struct hs_error *writer_init(struct writer *writer, const char *path)
{
    *writer = (struct writer){.zstd = ZSTD_createCCtx(), .buffer = hs_alloc(1, BUFFER_SIZE)};
    HS_TRY(hs_new_file_init(&writer->file, path, S_IRUSR | S_IWUSR));
    if (!writer->zstd || !writer->buffer)
        return hs_error_no_memory();
    ZSTD_CCtx_setParameter(writer->zstd, ZSTD_c_compressionLevel, COMPRESSION_LEVEL);
    ZSTD_CCtx_setParameter(writer->zstd, ZSTD_c_checksumFlag, 1);
    /* A libzstd without threads refuses this, and does the work itself. */
    cpu_set_t processors;
    if (sched_getaffinity(0, sizeof(processors), &processors) == 0 && CPU_COUNT(&processors) > 1)
        ZSTD_CCtx_setParameter(writer->zstd, ZSTD_c_nbWorkers, HS_MIN(CPU_COUNT(&processors), MOST_WORKERS));
    return NULL;
}

static struct hs_error *compress(struct writer *writer, const void *bytes, size_t size,
                                 ZSTD_EndDirective mode)
{
    ZSTD_inBuffer in = {bytes, size, 0};
    for (size_t pending = 1; mode == ZSTD_e_end ? pending : in.pos < in.size;) {
        ZSTD_outBuffer out = {writer->buffer, BUFFER_SIZE, 0};
        pending = ZSTD_compressStream2(writer->zstd, &out, &in, mode);
        if (ZSTD_isError(pending))
            return hs_error_new(HS_ERROR_SYSTEM, "cannot compress %s: %s", writer->file.path,
                                ZSTD_getErrorName(pending));
        struct hs_error *error = hs_file_write_all(writer->file.file, out.dst, out.pos, writer->file.path);
        if (error)
            return hs_error_remedy(error, "Free some space there, or write the dump to another disk.");
        writer->packed_size += out.pos;
    }
    writer->plain_size += size;
    return NULL;
}

static struct hs_error *put(struct writer *writer, const void *bytes, size_t size)
{
    return compress(writer, bytes, size, ZSTD_e_continue);
}

static struct hs_error *put_segment_header(struct writer *writer, struct hs_range range, uint64_t offset,
                                           uint64_t stored)
{
    Elf64_Phdr header = {
        .p_type = PT_LOAD,
        .p_flags = PF_R,
        .p_offset = offset,
        .p_vaddr = range.start,
        .p_filesz = stored,
        .p_memsz = hs_range_size(range),
        .p_align = HS_GRANULE,
    };
    return put(writer, &header, sizeof(header));
}

/* The file header, a section header where the count needs one, the program headers, the notes and padding. */
static struct hs_error *put_headers(struct writer *writer, uint16_t machine, const hs_ranges *pages,
                                    const hs_ranges *zeros, const struct hs_text *notes)
{
    static const uint8_t PADDING[HS_GRANULE];
    uint64_t count = 1 + pages->count + zeros->count;
    bool is_extended = count >= PN_XNUM;
    Elf64_Shdr extension = {.sh_info = (Elf64_Word)count};
    Elf64_Ehdr header = {
        .e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB, EV_CURRENT},
        .e_type = ET_CORE,
        .e_machine = machine,
        .e_version = EV_CURRENT,
        .e_phoff = sizeof(header) + (is_extended ? sizeof(extension) : 0),
        .e_shoff = is_extended ? sizeof(header) : 0,
        .e_ehsize = sizeof(header),
        .e_phentsize = sizeof(Elf64_Phdr),
        .e_phnum = (Elf64_Half)HS_MIN(count, PN_XNUM),
        .e_shentsize = sizeof(extension),
        .e_shnum = is_extended,
    };
    Elf64_Phdr notes_header = {
        .p_type = PT_NOTE,
        .p_offset = header.e_phoff + count * sizeof(Elf64_Phdr),
        .p_filesz = notes->count,
        .p_align = sizeof(Elf64_Word),
    };
    HS_TRY(put(writer, &header, sizeof(header)));
    HS_TRY(put(writer, &extension, is_extended ? sizeof(extension) : 0));
    HS_TRY(put(writer, &notes_header, sizeof(notes_header)));
    uint64_t offset = hs_align_up(notes_header.p_offset + notes->count, HS_GRANULE);
    hs_vec_each (range, pages) {
        HS_TRY(put_segment_header(writer, *range, offset, hs_range_size(*range)));
        offset += hs_range_size(*range);
    }
    hs_vec_each (range, zeros)
        HS_TRY(put_segment_header(writer, *range, offset, 0));
    HS_TRY(put(writer, notes->items, notes->count));
    return put(writer, PADDING, hs_align_up(writer->plain_size, HS_GRANULE) - writer->plain_size);
}

static struct hs_error *put_pages(struct writer *writer, struct hs_memory *memory, const hs_ranges *pages,
                                  const struct hs_progress *progress)
{
    hs_vec_each (range, pages) {
        for (hs_addr at = range->start; at < range->end; at += HS_GRANULE) {
            if (writer->plain_size % BYTES_PER_TICK == 0)
                HS_TRY(hs_progress_tick(progress, "writing the dump"));
            HS_TRY(put(writer, hs_memory_loaded(memory, at), HS_GRANULE));
        }
    }
    return NULL;
}

struct hs_error *hs_dump_write(struct hs_target *target, const char *path, const struct hs_progress *progress,
                               uint64_t *size)
{
    uint64_t failures = hs_alloc_failures();
    HS_CLEANUP(writer_deinit) struct writer writer;
    HS_AUTO_VEC hs_ranges pages = {0};
    HS_AUTO_VEC hs_ranges zeros = {0};
    HS_AUTO_TEXT struct hs_text notes = {0};
    HS_TRY(writer_init(&writer, path));
    HS_TRY(hs_dump_contents(target, progress, &pages));
    hs_ranges_unite(&zeros, &target->untouched);
    hs_ranges_subtract(&zeros, &pages);
    hs_dump_notes_encode(target, &notes);
    if (hs_alloc_failures() != failures)
        return hs_error_no_memory();

    HS_TRY(put_headers(&writer, target->machine, &pages, &zeros, &notes));
    HS_TRY(put_pages(&writer, &target->memory, &pages, progress));
    HS_TRY(compress(&writer, NULL, 0, ZSTD_e_end));
    if (size)
        *size = writer.packed_size;
    return hs_new_file_commit(&writer.file);
}
