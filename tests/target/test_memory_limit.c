/* Limits read from a folder that stands in for /proc and the cgroup mounts. */
#include <ftw.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "support/unit.h"
#include "target/live.h"
#include "target/memory_limit.h"

struct fake_file {
    const char *path, *content;
};

static void write_file(const char *root, struct fake_file file)
{
    HS_AUTO_FREE char *path = hs_format("%s/%s", root, file.path);
    for (char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        mkdir(path, S_IRWXU);
        *slash = '/';
    }
    FILE *stream = fopen(path, "we");
    ck_assert(stream && fputs(file.content, stream) >= 0 && fclose(stream) == 0);
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place)
{
    (void)status, (void)kind, (void)place;
    return remove(path);
}

static size_t cores_allowed(const struct fake_file *files)
{
    char root[] = "/tmp/heapscope-limit-XXXXXX";
    ck_assert_ptr_nonnull(mkdtemp(root));
    for (; files->path; files++)
        write_file(root, *files);
    size_t cores = hs_cgroup_cores(root, 7);
    ck_assert_int_eq(nftw(root, remove_entry, 8, FTW_DEPTH | FTW_PHYS), 0);
    return cores;
}

/* The machine has 1,024,000 bytes, of which 102,400 are used. */
static void check(const struct fake_file *files, int64_t expected_limit, int64_t used, int64_t kills)
{
    char root[] = "/tmp/heapscope-limit-XXXXXX";
    ck_assert_ptr_nonnull(mkdtemp(root));
    write_file(root, (struct fake_file){"proc/meminfo", "MemTotal: 1000 kB\nMemAvailable: 900 kB\n"});
    write_file(root, (struct fake_file){"proc/vmstat", "oom_kill 9\n"});
    for (; files->path; files++)
        write_file(root, *files);
    struct hs_memory_limit limit;
    hs_memory_limit_init(&limit, root, 7);
    struct hs_memory_use use = hs_memory_limit_poll(&limit);
    hs_memory_limit_deinit(&limit);
    ck_assert_int_eq(nftw(root, remove_entry, 8, FTW_DEPTH | FTW_PHYS), 0);
    ck_assert_int_eq(use.limit, expected_limit);
    ck_assert_int_eq(use.used, used);
    ck_assert_int_eq(use.oom_kills, kills);
}

#define UNIFIED_MOUNT                                                                        \
    {                                                                                        \
        "proc/self/mountinfo",                                                               \
            "1 0 8:1 / / rw - ext4 /dev/a rw\n2 1 0:2 / /cg rw shared:4 - cgroup2 none rw\n" \
    }

HS_TEST(memory_limit, a_parent_with_less_room_binds)
{
    check((struct fake_file[]){UNIFIED_MOUNT,
                               {"proc/7/cgroup", "0::/pod/job\n"},
                               {"cg/pod/job/memory.max", "5000\n"},
                               {"cg/pod/job/memory.current", "1000\n"},
                               {"cg/pod/job/memory.events", "oom 5\noom_kill 2\noom_group_kill 0\n"},
                               {"cg/pod/memory.max", "8000\n"},
                               {"cg/pod/memory.current", "7900\n"},
                               {"cg/pod/memory.stat",
                                "file 999\ninactive_file 300\nactive_file 100\nshmem 599\n"},
                               {0}},
          8000, 7500, 2);
}

HS_TEST(memory_limit, a_container_sees_its_own_cgroup_as_the_root)
{
    check((struct fake_file[]){UNIFIED_MOUNT,
                               {"proc/7/cgroup", "0::/\n"},
                               {"cg/memory.max", "5000\n"},
                               {"cg/memory.current", "1000\n"},
                               {0}},
          5000, 1000, 9);
}

HS_TEST(memory_limit, version_1_is_preferred_and_may_inherit_its_limit)
{
    check(
        (struct fake_file[]){
            {"proc/self/mountinfo",
             "2 1 0:2 / /cg rw - cgroup2 none rw\n3 1 0:3 /docker/a /cpu rw - cgroup none rw,cpu\n"
             "4 1 0:4 /docker/a /memory rw - cgroup none rw,memory\n"},
            {"proc/7/cgroup", "0::/\n5:cpu:/docker/a\n4:memory:/docker/a\n"},
            {"memory/memory.limit_in_bytes", "9223372036854771712\n"},
            {"memory/memory.usage_in_bytes", "3000\n"},
            {"memory/memory.stat",
             "inactive_file 1\nhierarchical_memory_limit 6000\ntotal_inactive_file 500\n"},
            {"memory/memory.oom_control", "oom_kill_disable 0\nunder_oom 0\noom_kill 3\n"},
            {0}},
        6000, 2500, 3);
}

HS_TEST(memory_limit, the_machine_binds_when_no_cgroup_does)
{
    const char *limits[] = {"max\n", "99999999\n", "nonsense"};
    for (size_t index = 0; index < HS_COUNT(limits); index++)
        check((struct fake_file[]){UNIFIED_MOUNT,
                                   {"proc/7/cgroup", "0::/job\n"},
                                   {"cg/job/memory.max", limits[index]},
                                   {"cg/job/memory.current", "1000\n"},
                                   {0}},
              1024000, 102400, 9);
    check((struct fake_file[]){{0}}, 1024000, 102400, 9);
}

HS_TEST(memory_limit, a_cgroup_outside_the_namespace_is_not_taken_for_the_readers)
{
    check(
        (struct fake_file[]){
            UNIFIED_MOUNT, {"proc/7/cgroup", "0::/../other\n"}, {"cg/memory.max", "5000\n"}, {0}},
        1024000, 102400, 9);
}

HS_TEST(memory_limit, memory_high_binds_and_reclaimable_slab_is_free)
{
    check((struct fake_file[]){UNIFIED_MOUNT,
                               {"proc/7/cgroup", "0::/job\n"},
                               {"cg/job/memory.max", "max\n"},
                               {"cg/job/memory.high", "5000\n"},
                               {"cg/job/memory.current", "4000\n"},
                               {"cg/job/memory.stat", "slab_reclaimable 3000\n"},
                               {0}},
          5000, 1000, 9);
}

HS_TEST(memory_limit, a_sidecar_reads_the_mount_in_the_jobs_root)
{
    check((struct fake_file[]){UNIFIED_MOUNT,
                               {"cg/memory.max", "100\n"},
                               {"proc/7/cgroup", "0::/../job\n"},
                               {"proc/7/mountinfo", "2 1 0:2 /../job /cg ro - cgroup2 none rw\n"},
                               {"proc/7/root/cg/memory.max", "5000\n"},
                               {"proc/7/root/cg/memory.current", "4000\n"},
                               {0}},
          5000, 4000, 9);
}

HS_TEST(cgroups, the_tightest_quota_gives_the_cores)
{
    struct fake_file unified[] = {UNIFIED_MOUNT,
                                  {"proc/7/cgroup", "0::/pod/job/step\n"},
                                  {"cg/pod/cpu.max", "800000 100000\n"},
                                  {"cg/pod/job/cpu.max", "250000 100000\n"},
                                  {"cg/pod/job/step/cpu.max", "max 100000\n"},
                                  {0}};
    ck_assert_uint_eq(cores_allowed(unified), 3);
    unified[2] = (struct fake_file){0};
    ck_assert_uint_eq(cores_allowed(unified), 0);
    struct fake_file first[] = {
        {"proc/self/mountinfo",
         "2 1 0:2 / /set rw - cgroup none rw,cpuset\n3 1 0:3 / /cpu rw - cgroup none rw,cpu,cpuacct\n"},
        {"proc/7/cgroup", "3:cpuset:/other\n2:cpu,cpuacct:/job\n"},
        {"cpu/cpu.cfs_quota_us", "-1\n"},
        {"cpu/cpu.cfs_period_us", "100000\n"},
        {"cpu/job/cpu.cfs_quota_us", "50000\n"},
        {"cpu/job/cpu.cfs_period_us", "100000\n"},
        {0}};
    ck_assert_uint_eq(cores_allowed(first), 1);
}

HS_TEST(memory_limit, is_known_of_a_live_target_before_any_layout_is_compiled)
{
    struct hs_target *target = NULL;
    ck_assert_ptr_null(hs_live_open(getpid(), &target));
    ck_assert_int_gt(target->process.memory_used, 0);
    ck_assert_int_ge(target->process.memory_limit, target->process.memory_used);
    hs_target_destroy(target);
}
