#include "sample_core.h"

#include <check.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/file.h"
#include "target/core/core.h"

static void append_padded(struct hs_text *text, const void *bytes, size_t size)
{
    hs_text_append_bytes(text, bytes, size);
    hs_text_append_bytes(text, "\0\0\0", -size % 4);
}

void sample_note(struct sample_core *core, const char *owner, uint32_t type, const void *bytes, size_t size)
{
    Elf64_Nhdr header = {(Elf64_Word)strlen(owner) + 1, (Elf64_Word)size, type};
    append_padded(&core->notes, &header, sizeof(header));
    append_padded(&core->notes, owner, header.n_namesz);
    append_padded(&core->notes, bytes, size);
}

void sample_segment(struct sample_core *core, hs_addr start, uint64_t size, uint64_t stored, uint8_t fill)
{
    hs_vec_push(&core->segments,
                (Elf64_Phdr){PT_LOAD, PF_R | PF_W, core->memory.count, start, 0, stored, size, 0});
    for (uint64_t index = 0; index < stored; index++)
        hs_text_append_bytes(&core->memory, &fill, 1);
}

struct hs_text sample_finish(struct sample_core *core)
{
    size_t count = core->segments.count + 1;
    uint64_t notes_at = sizeof(Elf64_Ehdr) + count * sizeof(Elf64_Phdr);
    uint64_t memory_at = notes_at + core->notes.count;
    bool is_extended = count >= PN_XNUM;
    Elf64_Ehdr header = {
        .e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB, EV_CURRENT},
        .e_type = ET_CORE,
        .e_machine = EM_X86_64,
        .e_version = EV_CURRENT,
        .e_phoff = sizeof(header),
        .e_shoff = is_extended ? memory_at + core->memory.count : 0,
        .e_ehsize = sizeof(header),
        .e_phentsize = sizeof(Elf64_Phdr),
        .e_phnum = (Elf64_Half)HS_MIN(count, PN_XNUM),
        .e_shentsize = sizeof(Elf64_Shdr),
        .e_shnum = is_extended,
    };
    Elf64_Phdr notes = {.p_type = PT_NOTE, .p_offset = notes_at, .p_filesz = core->notes.count};
    Elf64_Shdr extension = {.sh_info = (Elf64_Word)count};
    struct hs_text file = {0};
    hs_text_append_bytes(&file, &header, sizeof(header));
    hs_text_append_bytes(&file, &notes, sizeof(notes));
    hs_vec_each (segment, &core->segments) {
        segment->p_offset += memory_at;
        hs_text_append_bytes(&file, segment, sizeof(*segment));
    }
    hs_text_append_bytes(&file, hs_text_string(&core->notes), core->notes.count);
    hs_text_append_bytes(&file, hs_text_string(&core->memory), core->memory.count);
    hs_text_append_bytes(&file, &extension, is_extended ? sizeof(extension) : 0);
    hs_text_deinit(&core->notes);
    hs_text_deinit(&core->memory);
    hs_vec_deinit(&core->segments);
    return file;
}

struct hs_error *sample_open(const void *bytes, size_t size, struct hs_target **target)
{
    HS_AUTO_CLOSE int file = memfd_create("core", MFD_CLOEXEC);
    ck_assert_int_eq(write(file, bytes, size), (ssize_t)size);
    char path[32];
    (void)snprintf(path, sizeof(path), "/proc/self/fd/%d", file);
    return hs_core_open(path, &(struct hs_core_options){0}, target);
}

void sample_refused(const void *bytes, size_t size, const char *words)
{
    struct hs_target *target = NULL;
    struct hs_error *error = sample_open(bytes, size, &target);
    ck_assert_msg(error && strstr(error->message, words), "wanted '%s', got '%s'", words,
                  error ? error->message : "no error");
    ck_assert_ptr_null(target);
    hs_error_destroy(error);
}

int sample_byte(struct hs_target *target, hs_addr address)
{
    const uint8_t *byte = hs_memory_at(&target->memory, address);
    return byte ? *byte : -1;
}
