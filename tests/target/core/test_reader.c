#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zstd.h>

#include "sample_core.h"
#include "support/unit.h"
#include "target/core/apport.h"

#define PAGE HS_GRANULE
#define BASE UINT64_C(0x10000000)

/* Two stored pages of 1, one page that the kernel left out, and a stored page of 2 that `path` maps. */
static struct hs_text small_core(const char *path)
{
    struct sample_core core = {0};
    HS_AUTO_TEXT struct hs_text files = {0};
    const uint64_t table[] = {
        2, PAGE, BASE + 8 * PAGE, BASE + 9 * PAGE, 1, BASE + 16 * PAGE, BASE + 17 * PAGE, 0};
    const uint64_t auxiliary[] = {AT_PHDR, BASE + 8 * PAGE, AT_RANDOM, BASE + PAGE, AT_NULL, 0};
    hs_text_append_bytes(&files, table, sizeof(table));
    hs_text_append_bytes(&files, "/gone/python", sizeof("/gone/python"));
    hs_text_append_bytes(&files, path, strlen(path) + 1);
    sample_note(&core, "CORE", NT_AUXV, auxiliary, sizeof(auxiliary));
    sample_note(&core, "CORE", NT_FILE, files.items, files.count);
    sample_segment(&core, BASE, 3 * PAGE, 2 * PAGE, 1);
    sample_segment(&core, BASE + 8 * PAGE, PAGE, PAGE, 2);
    return sample_finish(&core);
}

static Elf64_Phdr *segment_header(struct hs_text *file, size_t index)
{
    return (Elf64_Phdr *)(file->items + sizeof(Elf64_Ehdr)) + 1 + index;
}

HS_TEST(core, missing_bytes_are_never_zeros)
{
    HS_AUTO_TEXT struct hs_text file = small_core("/data");
    struct hs_target *target = NULL;
    ck_assert_ptr_null(sample_open(file.items, file.count - 1, &target));
    ck_assert_int_eq(sample_byte(target, BASE + 2 * PAGE - 1), 1);
    ck_assert_int_eq(sample_byte(target, BASE + 2 * PAGE), -1);
    ck_assert_int_eq(sample_byte(target, BASE + 8 * PAGE), -1);
    ck_assert_int_eq(target->missing_bytes, 1);
    ck_assert_ptr_nonnull(strstr(target->warnings.items[0].message, "truncated"));
    hs_target_destroy(target);
}

HS_TEST(core, reads_more_segments_than_the_header_can_count)
{
    const uint64_t count = 70000;
    struct sample_core core = {0};
    sample_note(&core, "CORE", NT_AUXV, "", 0);
    for (uint64_t index = 0; index < count; index++)
        sample_segment(&core, BASE + 2 * index * PAGE, PAGE, index >= count - 2 ? PAGE : 0, (uint8_t)index);
    HS_AUTO_TEXT struct hs_text file = sample_finish(&core);
    for (size_t cut = 0; cut <= PAGE; cut += PAGE) {
        struct hs_target *target = NULL;
        ck_assert_ptr_null(sample_open(file.items, file.count - cut, &target));
        ck_assert_uint_eq(target->mappings.count, count);
        ck_assert_int_eq(sample_byte(target, BASE + 2 * (count - 2) * PAGE), (uint8_t)(count - 2));
        ck_assert_int_eq(sample_byte(target, BASE + 2 * (count - 1) * PAGE), cut ? -1 : (uint8_t)(count - 1));
        hs_target_destroy(target);
    }
}

HS_TEST(core, refuses_segments_that_contradict_each_other)
{
    HS_AUTO_TEXT struct hs_text file = small_core("/data");
    Elf64_Phdr *second = segment_header(&file, 1);
    const Elf64_Phdr good = *second;
    second->p_vaddr = BASE + PAGE;
    sample_refused(file.items, file.count, "overlap in memory");
    *second = good;
    second->p_offset -= PAGE;
    sample_refused(file.items, file.count, "overlap in the file");
    *second = good;
    second->p_memsz = UINT64_C(1) << 60;
    sample_refused(file.items, file.count, "impossible size");
    *second = good;
    sample_refused(file.items, sizeof(Elf64_Ehdr) + 1, "truncated");
    file.items[EI_CLASS] = ELFCLASS32;
    sample_refused(file.items, file.count, "32-bit");
}

HS_TEST(core, never_blocks_on_a_path_or_reads_a_file_that_is_no_binary)
{
    char folder[] = "/tmp/heapscope-test-XXXXXX";
    ck_assert_ptr_nonnull(mkdtemp(folder));
    HS_AUTO_FREE char *path = hs_format("%s/library.so", folder);
    for (int is_fifo = 0; is_fifo <= 1; is_fifo++) {
        FILE *secret = is_fifo ? NULL : fopen(path, "we");
        ck_assert(is_fifo ? mkfifo(path, S_IRWXU) == 0
                          : fprintf(secret, "%8192s", "") > 0 && !fclose(secret));
        HS_AUTO_TEXT struct hs_text file = small_core(path);
        struct hs_target *target = NULL;
        ck_assert_ptr_null(sample_open(file.items, file.count, &target));
        ck_assert_int_eq(sample_byte(target, BASE + 16 * PAGE), -1);
        ck_assert_int_eq(hs_target_open_file(target, path), -1);
        ck_assert_ptr_nonnull(strstr(target->warnings.items[0].message, path));
        hs_target_destroy(target);
        unlink(path);
    }
    rmdir(folder);
}

static void append_frame(struct hs_text *packed, const void *bytes, size_t size, int times)
{
    HS_AUTO_FREE char *frame = hs_alloc(1, ZSTD_compressBound(size));
    size_t length = ZSTD_compress(frame, ZSTD_compressBound(size), bytes, size, 1);
    while (times--)
        hs_text_append_bytes(packed, frame, length);
}

HS_TEST(core, refuses_a_compression_bomb)
{
    HS_AUTO_TEXT struct hs_text file = small_core("/data");
    HS_AUTO_TEXT struct hs_text packed = {0};
    HS_AUTO_FREE char *zeros = hs_alloc(1, 16 * HS_MIB);
    append_frame(&packed, zeros, 16 * HS_MIB, 256);
    sample_refused(packed.items, packed.count, "not a core");
    hs_text_truncate(&packed, 0);
    append_frame(&packed, file.items, file.count, 1);
    append_frame(&packed, zeros, 16 * HS_MIB, 256);
    sample_refused(packed.items, packed.count, "expands");
}

HS_TEST(core, apport_lines_decode_in_pieces_of_any_size)
{
    const char report[] =
        "ProblemType: Crash\nNote:\n CoreDump: base64\nCoreDump: base64\n YQ==\n YmNk\n ZWY=\nUser: Zm9v\n";
    for (size_t piece = 1; piece < sizeof(report); piece++) {
        struct hs_apport_filter filter = {0};
        HS_AUTO_TEXT struct hs_text core = {0};
        for (size_t at = 0; at < strlen(report); at += piece) {
            uint8_t bytes[sizeof(report)];
            size_t size = HS_MIN(piece, strlen(report) - at);
            memcpy(bytes, report + at, sizeof(report) - at);
            hs_text_append_bytes(&core, bytes, hs_apport_filter(&filter, bytes, size));
        }
        ck_assert_str_eq(hs_text_string(&core), "abcdef");
    }
}

HS_TEST(core, damaged_headers_give_an_error_or_ordered_mappings)
{
    uint64_t seed = 3;
    int opened = 0;
    for (int round = 0; round < 1000; round++) {
        HS_AUTO_TEXT struct hs_text file = small_core("/data.so");
        for (int change = 0; change < 3; change++)
            file.items[hs_test_random(&seed, file.count - 3 * PAGE)] = (char)hs_test_random(&seed, 256);
        struct hs_target *target = NULL;
        struct hs_error *error = sample_open(file.items, file.count, &target);
        ck_assert(!error != !target);
        for (size_t index = 1; target && index < target->mappings.count; index++)
            ck_assert(target->mappings.items[index - 1].range.end <=
                      target->mappings.items[index].range.start);
        opened += !error;
        hs_error_destroy(error);
        hs_target_destroy(target);
    }
    ck_assert_int_gt(opened, 100);
}
