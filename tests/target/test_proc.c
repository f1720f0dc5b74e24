#include <string.h>

#include "support/unit.h"
#include "target/live/access.h"
#include "target/proc/maps.h"
#include "target/proc/pagemap.h"

static const char smaps[] = "00400000-00402000 r-xp 00001000 fe:01 77     /opt/my python (deleted)\n"
                            "Rss:                   8 kB\n"
                            "Anonymous:             4 kB\n"
                            "AnonHugePages:         0 kB\n"
                            "00500000-00600000 rw-p 00000000 00:00 0 \n"
                            "00580000-00700000 rw-s 00000000 00:05 9      /dev/nvidiactl\n"
                            "00700000-00701000 rw-s 00000000 00:06 3      /dev/shm/torch_1\n"
                            "00701000-00702000 rw-s 00000000 00:07 4      /opt/registers\n"
                            "VmFlags: rd wr sh io pf \n";

static const char status_text[] = "Name:\tpt main\nState:\tS (sleeping)\nTgid:\t40\nPPid:\t7\nTracerPid:\t0\n"
                                  "Uid:\t1000\t1001\t1000\t1000\nNStgid:\t40\t12\t1\nVmRSS:\t    12 kB\n"
                                  "CapEff:\t00000000a80425fb\n";

static const char stat_text[] = "40 (a) R (b) S 7 40 40 0 -1 4194368 1 0 0 0 0 0 0 0 20 0 1 0 98765 1 1\n";

HS_TEST(proc, parses_smaps)
{
    HS_CLEANUP(hs_arena_deinit) struct hs_arena names = {0};
    HS_AUTO_VEC hs_mappings mappings = {0};
    ck_assert(hs_maps_parse(smaps, strlen(smaps), &names, &mappings));
    ck_assert_uint_eq(mappings.count, 5);
    const struct hs_mapping *item = mappings.items;
    ck_assert_str_eq(item[0].name, "/opt/my python");
    ck_assert_uint_eq(item[0].flags,
                      HS_MAPPING_READ | HS_MAPPING_EXECUTE | HS_MAPPING_FILE | HS_MAPPING_DELETED);
    ck_assert(item[0].file_offset == 0x1000 && item[0].inode == 77);
    ck_assert(item[0].resident_bytes == 8192 && item[0].anonymous_bytes == 4096);
    ck_assert(hs_mapping_is_anonymous(&item[1]) && item[1].resident_bytes == HS_UNKNOWN);
    ck_assert_uint_eq(item[1].range.end, item[2].range.start);
    ck_assert(item[2].flags & item[4].flags & HS_MAPPING_DEVICE);
    ck_assert(!(item[3].flags & HS_MAPPING_DEVICE));
}

HS_TEST(proc, parses_status_and_stat)
{
    struct hs_proc_status status;
    hs_proc_parse_status(status_text, strlen(status_text), &status);
    ck_assert_str_eq(status.name, "pt main");
    ck_assert(status.state == 'S' && status.process == 40 && status.parent == 7 && status.inner_pid == 1);
    ck_assert(status.user_id == 1000 && status.effective_user_id == 1001 &&
              status.capabilities == 0xa80425fb);
    ck_assert(status.rss == 12288 && status.swap == HS_UNKNOWN);

    struct hs_proc_stat stat;
    ck_assert(hs_proc_parse_stat(stat_text, strlen(stat_text), &stat));
    ck_assert(stat.state == 'S' && stat.parent == 7 && stat.is_fork && stat.start_ticks == 98765);

    static const char huge[] = "Rss: 9223372036854775807 kB\n";
    ck_assert(hs_proc_field(huge, strlen(huge), "Rss") == HS_UNKNOWN);
}

HS_TEST(proc, prefers_the_innermost_rank)
{
    static const char both[] = "SLURM_PROCID=1\0LOCAL_RANK=3\0RANK=11";
    ck_assert_int_eq(hs_environ_rank(both, sizeof(both)), 11);
    ck_assert_int_eq(hs_environ_rank(both, sizeof(both) - 1), 3);
    static const char none[] = "RANK=-1\0RANKS=2\0PMI_RANK=2x";
    ck_assert(hs_environ_rank(none, sizeof(none)) == HS_UNKNOWN);
}

HS_TEST(proc, joins_pages_into_runs)
{
    const uint64_t present = UINT64_C(1) << 63;
    const uint64_t entries[] = {present, present, 0, present >> 1, present | present >> 2};
    HS_AUTO_VEC hs_page_runs runs = {0};
    ck_assert(hs_pagemap_parse(entries, HS_COUNT(entries), 0x100000, 0x10000, &runs));
    ck_assert_uint_eq(runs.count, 3);
    ck_assert(runs.items[0].range.end == 0x120000 && runs.items[0].flags == HS_PAGE_PRESENT);
    ck_assert(runs.items[1].range.start == 0x130000 && runs.items[1].flags == HS_PAGE_SWAPPED);
    ck_assert_uint_eq(runs.items[2].flags, HS_PAGE_PRESENT | HS_PAGE_FILE);
}

HS_TEST(proc, damaged_text_gives_ordered_mappings)
{
    const char *const samples[] = {smaps, status_text, stat_text};
    uint64_t seed = 1;
    for (size_t round = 0; round < 3000; round++) {
        const char *sample = samples[round % HS_COUNT(samples)];
        size_t length = 1 + hs_test_random(&seed, strlen(sample));
        HS_AUTO_FREE char *bytes = memcpy(hs_alloc(length, 1), sample, length);
        for (int change = 0; change < 4; change++)
            bytes[hs_test_random(&seed, length)] = "0f9 -\n)"[hs_test_random(&seed, 8)];
        HS_CLEANUP(hs_arena_deinit) struct hs_arena names = {0};
        HS_AUTO_VEC hs_mappings mappings = {0};
        ck_assert(hs_maps_parse(bytes, length, &names, &mappings));
        hs_addr end = 0;
        hs_vec_each (mapping, &mappings) {
            ck_assert(end <= mapping->range.start && mapping->range.start < mapping->range.end);
            end = mapping->range.end;
        }
        hs_proc_parse_status(bytes, length, &(struct hs_proc_status){0});
        hs_proc_parse_stat(bytes, length, &(struct hs_proc_stat){0});
    }
}

static void assert_judged(const struct hs_access_facts *facts, const char *cause, const char *remedy)
{
    struct hs_error *error = hs_access_judge(facts);
    ck_assert_msg(strstr(error->message, cause) && strstr(error->remedy, remedy), "%s", error->message);
    hs_error_destroy(error);
}

/* A test cannot set Yama's scope, which is the machine's. */
HS_TEST(access, names_yama)
{
    struct hs_access_facts facts = {.is_dumpable = true, .yama_scope = 1};
    assert_judged(&facts, "ptrace_scope = 1", "sysctl kernel.yama.ptrace_scope=0");
    facts.yama_scope = 2;
    assert_judged(&facts, "ptrace_scope = 2", "--cap-add SYS_PTRACE");
    facts.own.capabilities = UINT64_MAX;
    assert_judged(&facts, "AppArmor", "apparmor=unconfined");
    facts.yama_scope = 3;
    assert_judged(&facts, "ptrace_scope = 3", "reboot");
}
