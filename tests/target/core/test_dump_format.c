/* A version 1 dump, spelt out as doc/contributing/formats.md gives it. Every later release must open it:
 * never edit it. */
#include <unistd.h>

#include "base/file.h"
#include "capture/dump.h"
#include "sample_core.h"
#include "support/unit.h"

#define PAGE HS_GRANULE
#define BASE UINT64_C(0x10000000)
#define NONE UINT64_MAX
#define UNKNOWN (UINT64_C(1) << 63)
#define ONE_AND_A_HALF UINT64_C(0x3ff8000000000000)
/* A string of eight characters. */
#define TEXT(string) 8, hs_word((const uint8_t *)(string), 0)
#define NOTE(number, ...)                                                             \
    sample_note(&core, "HEAPSCOPE", 0x48530000 + (number), (uint64_t[]){__VA_ARGS__}, \
                sizeof((uint64_t[]){__VA_ARGS__}))

static struct hs_text dump_of_version(uint64_t version)
{
    struct sample_core core = {0};
    NOTE(1, version);
    NOTE(2, PAGE, 0, 4242, TEXT("train.py"), TEXT("/bin/py3"), NONE, 3, 1000, 0, 0, ONE_AND_A_HALF, 9, 11, 12,
         13, 14, UNKNOWN, 16);
    NOTE(6, 2, BASE, BASE + PAGE, BASE + 2 * PAGE, BASE + 3 * PAGE);
    NOTE(3, BASE, BASE + 8 * PAGE, 3, 0, TEXT("[anon:x]"), 2 * PAGE, PAGE);
    NOTE(4, TEXT("/bin/py3"), BASE, BASE + PAGE, 5, TEXT("0123abcd"), 1);
    NOTE(5, 4243, BASE + 8, BASE + 16, 0xadded);
    NOTE(7, 4250, 4242, TEXT("worker 0"), 1, 21, 22, 23, 1, BASE, BASE + PAGE);
    NOTE(8, TEXT("cuda:100"), 31, 32);
    NOTE(9, TEXT("timeline"), TEXT("\0\1\2\3\4\5\6\7"));
    NOTE(10, TEXT("Be wary."), 2);
    NOTE(999, 0xadded);
    sample_note(&core, "HEAPSCOPE", 0x4853000b, "", 0);
    sample_segment(&core, BASE, PAGE, PAGE, 7);
    sample_segment(&core, BASE + 4 * PAGE, PAGE, 0, 0);
    return sample_finish(&core);
}

static void check_process(const struct hs_process *process)
{
    ck_assert(process->pid == 4242 && process->rank == 3 && process->user_id == 1000 && process->signal == 9);
    ck_assert_str_eq(process->command, "train.py");
    ck_assert_str_eq(process->executable, "/bin/py3");
    ck_assert_ptr_null(process->host);
    ck_assert_double_eq(process->pause_seconds, 1.5);
    ck_assert(process->rss == 11 && process->pss == 12 && process->uss == 13 && process->swap == 14);
    ck_assert(process->memory_limit == HS_UNKNOWN && process->memory_used == 16);
}

static void check_target(struct hs_target *target)
{
    ck_assert(target->source == HS_SOURCE_DUMP && target->machine == EM_X86_64);
    check_process(&target->process);
    ck_assert_uint_eq(hs_target_resident_in(target, (struct hs_range){0, HS_ADDRESS_LIMIT}), 2 * PAGE);
    const struct hs_mapping *mapping = hs_target_mapping_at(target, BASE);
    ck_assert(mapping->flags == (HS_MAPPING_READ | HS_MAPPING_WRITE) && mapping->anonymous_bytes == PAGE);
    ck_assert_str_eq(mapping->name, "[anon:x]");
    ck_assert(target->modules.items[0].bias == 5 && target->modules.items[0].is_executable);
    ck_assert_str_eq(target->modules.items[0].build_id, "0123abcd");
    ck_assert(target->threads.items[0].id == 4243 && target->threads.items[0].thread_pointer == BASE + 16);
    const struct hs_child *child = &target->children.items[0];
    ck_assert(child->pid == 4250 && child->is_fork && child->uss == 23 &&
              child->copied.items[0].end == BASE + PAGE);
    ck_assert(target->gpus.items[0].total_bytes == 32 &&
              strcmp(target->gpus.items[0].device, "cuda:100") == 0);
    ck_assert_mem_eq(hs_target_attachment(target, "timeline")->bytes, "\0\1\2\3\4\5\6\7", 8);
    ck_assert(target->warnings.count == 1 && target->warnings.items[0].count == 2);
    ck_assert_str_eq(target->warnings.items[0].message, "Be wary.");
    ck_assert_int_eq(sample_byte(target, BASE), 7);
    ck_assert_int_eq(sample_byte(target, BASE + PAGE), -1);
    ck_assert_int_eq(sample_byte(target, BASE + 4 * PAGE), 0);
}

static struct hs_target *open_version_1(void)
{
    HS_AUTO_TEXT struct hs_text file = dump_of_version(1);
    struct hs_target *target = NULL;
    ck_assert_ptr_null(sample_open(file.items, file.count, &target));
    return target;
}

/* Dumps the target and destroys it. */
static struct hs_text written(struct hs_target *target)
{
    char path[] = "/tmp/heapscope-test-XXXXXX";
    struct hs_text file = {0};
    uint64_t size = 0;
    close(mkstemp(path));
    ck_assert_ptr_null(hs_dump_write(target, path, NULL, &size));
    ck_assert_ptr_null(hs_file_read(path, HS_GIB, &file));
    ck_assert_uint_eq(size, file.count);
    unlink(path);
    hs_target_destroy(target);
    return file;
}

HS_TEST(dump, version_1_opens)
{
    struct hs_target *target = open_version_1();
    check_target(target);
    hs_target_destroy(target);
}

HS_TEST(dump, a_newer_version_is_refused)
{
    HS_AUTO_TEXT struct hs_text file = dump_of_version(1000);
    sample_refused(file.items, file.count, "newer heapscope");
}

HS_TEST(dump, all_that_is_written_is_read_back_however_many_its_segments)
{
    const uint64_t count = 70000;
    struct hs_target *target = open_version_1();
    for (uint64_t index = 1; index <= count; index++)
        hs_vec_push(&target->untouched, (struct hs_range){BASE * (1 + index), BASE * (1 + index) + PAGE});
    HS_AUTO_TEXT struct hs_text file = written(target);
    ck_assert_ptr_null(sample_open(file.items, file.count, &target));
    check_target(target);
    ck_assert_int_eq(sample_byte(target, BASE * (1 + count)), 0);
    hs_target_destroy(target);
    file.items[file.count - 1] ^= 1;
    sample_refused(file.items, file.count, "cannot decompress");
}

HS_TEST(dump, a_failed_allocation_gives_an_error_and_no_partial_target)
{
    HS_AUTO_TEXT struct hs_text file = written(open_version_1());
    struct hs_target *target = NULL;
    uint64_t nth = 0;
    while (!target) {
        hs_alloc_fail_nth(++nth);
        struct hs_error *error = sample_open(file.items, file.count, &target);
        hs_alloc_fail_nth(0);
        ck_assert(target || error->kind == HS_ERROR_NO_MEMORY);
        hs_error_destroy(error);
    }
    ck_assert_uint_gt(nth, 10);
    check_target(target);
    hs_target_destroy(target);
}
