/* Reading /proc. parse.c has the parsers. */
#include "target/proc/proc.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "base/file.h"
#include "base/map.h"
#include "base/units.h"

#define READ_STEP (16 * HS_KIB)
#define NANOSECOND 1e-9

struct path {
    char text[128];
};

static struct path path_of(int64_t pid, const char *name)
{
    struct path path;
    (void)snprintf(path.text, sizeof(path.text), "/proc/%" PRId64 "/%s", pid, name);
    return path;
}

int hs_proc_open(int64_t pid, const char *name, int flags)
{
    return open(path_of(pid, name).text, O_RDONLY | O_CLOEXEC | flags);
}

static bool append(struct hs_text *text, const char *bytes, ssize_t length)
{
    if (length < 0)
        return false;
    size_t before = text->count;
    hs_text_append_bytes(text, bytes, (size_t)length);
    if (text->count == before + (size_t)length)
        return true;
    errno = ENOMEM;
    return false;
}

bool hs_proc_read(int64_t pid, const char *name, struct hs_text *text)
{
    hs_text_truncate(text, 0);
    HS_AUTO_CLOSE int file = hs_proc_open(pid, name, 0);
    while (file >= 0) {
        char buffer[READ_STEP];
        ssize_t length = TEMP_FAILURE_RETRY(read(file, buffer, sizeof(buffer)));
        if (!length || !append(text, buffer, length))
            return !length;
    }
    return false;
}

bool hs_proc_read_link(int64_t pid, const char *name, struct hs_text *text)
{
    char buffer[PATH_MAX];
    hs_text_truncate(text, 0);
    return append(text, buffer, readlink(path_of(pid, name).text, buffer, sizeof(buffer)));
}

bool hs_proc_command(int64_t pid, struct hs_text *text)
{
    if (!hs_proc_read(pid, "cmdline", text))
        return false;
    while (text->count && !text->items[text->count - 1])
        hs_text_truncate(text, text->count - 1);
    for (size_t index = 0; index < text->count; index++)
        if (!text->items[index])
            text->items[index] = ' ';
    return true;
}

bool hs_proc_status(int64_t pid, struct hs_proc_status *status)
{
    HS_AUTO_TEXT struct hs_text text = {0};
    bool found = hs_proc_read(pid, "status", &text);
    hs_proc_parse_status(hs_text_string(&text), text.count, status);
    return found;
}

bool hs_proc_stat(int64_t pid, struct hs_proc_stat *stat)
{
    HS_AUTO_TEXT struct hs_text text = {0};
    return hs_proc_read(pid, "stat", &text) && hs_proc_parse_stat(hs_text_string(&text), text.count, stat);
}

double hs_proc_start_time(const struct hs_proc_stat *stat)
{
    struct timespec since_boot;
    if (clock_gettime(CLOCK_BOOTTIME, &since_boot) != 0)
        return 0;
    double booted_at =
        hs_wall_seconds() - (double)since_boot.tv_sec - (double)since_boot.tv_nsec * NANOSECOND;
    return booted_at + (double)stat->start_ticks / (double)sysconf(_SC_CLK_TCK);
}

static int64_t rank_in_environment(int64_t pid)
{
    HS_AUTO_TEXT struct hs_text text = {0};
    return hs_proc_read(pid, "environ", &text) ? hs_environ_rank(hs_text_string(&text), text.count)
                                               : HS_UNKNOWN;
}

static bool list_numbers(const char *path, hs_pids *numbers)
{
    DIR *folder = opendir(path);
    if (!folder)
        return false;
    bool whole = true;
    for (const struct dirent *entry = readdir(folder); entry && whole; entry = readdir(folder)) {
        const char *next = entry->d_name;
        uint64_t number = 0;
        if (hs_proc_take_number(&next, next + strlen(next), 10, &number))
            whole = hs_vec_push(numbers, (int64_t)number);
    }
    closedir(folder);
    return whole;
}

bool hs_proc_threads(int64_t pid, hs_pids *threads)
{
    return list_numbers(path_of(pid, "task").text, threads);
}

/* The kernel's own `children` files are optional, and unreliable while a process runs. */
void hs_proc_descendants(int64_t pid, hs_pids *pids)
{
    HS_AUTO_VEC hs_pids all = {0};
    list_numbers("/proc", &all);
    HS_CLEANUP(hs_map_deinit) struct hs_map parents = {0};
    hs_vec_each (each, &all) {
        struct hs_proc_stat stat;
        if (*each != pid && hs_proc_stat(*each, &stat))
            hs_map_set(&parents, (uint64_t)*each, (uint64_t)stat.parent);
    }
    for (size_t next = pids->count;; pid = pids->items[next++]) {
        hs_vec_each (each, &all) {
            const uint64_t *parent = hs_map_find(&parents, (uint64_t)*each);
            if (parent && *parent == (uint64_t)pid)
                hs_vec_push(pids, *each);
        }
        if (next == pids->count)
            return;
    }
}

static bool has_memory(int64_t thread)
{
    struct hs_proc_status status;
    return hs_proc_status(thread, &status) && status.state != 'Z' && status.rss != HS_UNKNOWN;
}

int64_t hs_proc_living_thread(int64_t pid)
{
    if (has_memory(pid))
        return pid;
    HS_AUTO_VEC hs_pids threads = {0};
    hs_proc_threads(pid, &threads);
    hs_vec_each (thread, &threads)
        if (has_memory(*thread))
            return *thread;
    return 0;
}

/* torch.multiprocessing.spawn starts ranks as a DataLoader starts workers. Only ranks have these threads. */
bool hs_proc_is_in_process_group(int64_t pid)
{
    HS_AUTO_VEC hs_pids threads = {0};
    HS_AUTO_TEXT struct hs_text name = {0};
    hs_proc_threads(pid, &threads);
    hs_vec_each (thread, &threads)
        if (*thread != pid && hs_proc_read(*thread, "comm", &name) &&
            (strstr(hs_text_string(&name), "gloo") || strcasestr(hs_text_string(&name), "nccl")))
            return true;
    return false;
}

int64_t hs_proc_rank(int64_t pid)
{
    int64_t rank = rank_in_environment(pid);
    struct hs_proc_stat stat;
    HS_AUTO_TEXT struct hs_text command = {0};
    if (rank == HS_UNKNOWN || !hs_proc_stat(pid, &stat) || !hs_proc_command(pid, &command))
        return rank;
    bool is_offspring = stat.is_fork || strstr(hs_text_string(&command), "--multiprocessing-fork");
    return is_offspring && rank_in_environment(stat.parent) == rank && hs_proc_is_in_process_group(pid)
               ? HS_UNKNOWN
               : rank;
}
