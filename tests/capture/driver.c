/*
 * Lets a test take a snapshot step by step, and look inside it. It reads one command a line, and answers in
 * JSON.
 *
 *     plan PID            makes a plan, and gives the pages that it takes for objects
 *     copy 0              takes a snapshot by that plan, however stale it is
 *     snapshot PID [MS]   takes one from scratch, with a limit on the pause
 *     look PID            takes one as a watch does, with what earlier looks have left
 *     close 0             closes the snapshot, and gives how many surveys all the looks have made
 *     live PID            opens the process without a pause
 *     symbol NAME [IN]    gives a symbol's address, in the module whose name starts with IN
 *     read ADDRESS SIZE   gives whether it can be read, and then the raw bytes
 */
#include <jansson.h>
#include <stdio.h>

#include "capture/budget.h"
#include "capture/snapshot.h"
#include "capture/snapshot/cache.h"
#include "capture/snapshot/pause.h"
#include "capture/snapshot/plan.h"
#include "target/live.h"
#include "target/modules.h"

static struct hs_copy_plan plan;
static struct hs_snapshot_cache cache;
static struct hs_target *target;
static json_int_t surveys;

static bool count_surveys(void *context, const char *stage)
{
    (void)context;
    surveys += strcmp(stage, "planning the copy") == 0;
    return true;
}

static void answer(json_t *value)
{
    json_dumpf(value, stdout, JSON_ENCODE_ANY);
    json_decref(value);
    putchar('\n');
}

static json_t *ranges_json(const hs_ranges *ranges)
{
    json_t *list = json_array();
    hs_vec_each (range, ranges)
        json_array_append_new(list, json_pack("[II]", range->start, range->end));
    return list;
}

static json_t *target_json(void)
{
    json_t *threads = json_array();
    hs_vec_each (thread, &target->threads)
        json_array_append_new(threads,
                              json_pack("[III]", thread->id, thread->stack_pointer, thread->thread_pointer));
    json_t *modules = json_object();
    hs_vec_each (module, &target->modules)
        json_object_set_new(modules, module->path, json_pack("s?", module->build_id));
    return json_pack("{sI sf sI sI sI so so so so so}", "pid", target->process.pid, "pause",
                     target->process.pause_seconds, "rss", target->process.rss, "missing",
                     target->missing_bytes, "warnings", (json_int_t)target->warnings.count, "copied",
                     ranges_json(&target->copied), "untouched", ranges_json(&target->untouched), "resident",
                     ranges_json(&target->resident), "threads", threads, "modules", modules);
}

static struct hs_error *open_target(const char *command, int64_t pid, double most_seconds)
{
    hs_target_destroy(target);
    target = NULL;
    if (strcmp(command, "live") == 0)
        return hs_live_open(pid, &target);
    if (strcmp(command, "snapshot") == 0)
        return hs_snapshot_take(pid, &(struct hs_snapshot_options){.max_pause_seconds = most_seconds},
                                &target);
    if (strcmp(command, "look") == 0) {
        static const struct hs_progress progress = {.tick = count_surveys};
        return hs_snapshot_take(pid, &(struct hs_snapshot_options){.progress = &progress, .cache = &cache},
                                &target);
    }
    if (strcmp(command, "plan") == 0) {
        hs_copy_plan_deinit(&plan);
        HS_TRY(hs_copy_plan_init(&plan, pid, NULL));
        return hs_copy_plan_update(&plan, NULL);
    }
    HS_CLEANUP(hs_pause_deinit)
    struct hs_pause pause = {.orders = {.pid = plan.target->process.pid, .most_seconds = hs_pause_limit(0)}};
    return hs_snapshot_take_planned(&plan, &pause, &target);
}

static void read_bytes(hs_addr address, size_t size)
{
    HS_AUTO_FREE void *bytes = hs_alloc(size, 1);
    bool readable = bytes && hs_read(&target->memory, address, bytes, size);
    answer(json_boolean(readable));
    if (readable)
        (void)fwrite(bytes, 1, size, stdout);
}

static void obey(const char *command, const char *first, const char *second)
{
    if (strcmp(command, "read") == 0) {
        read_bytes(strtoull(first, NULL, 10), strtoull(second, NULL, 10));
    } else if (strcmp(command, "close") == 0) {
        hs_target_destroy(target);
        target = NULL;
        answer(json_pack("{sI}", "surveys", surveys));
    } else if (strcmp(command, "symbol") == 0) {
        hs_addr address = *second ? hs_module_symbol(target, hs_module_named(target, second), first)
                                  : hs_target_symbol(target, first, NULL);
        answer(json_integer((json_int_t)address));
    } else {
        struct hs_error *error = open_target(command, strtoll(first, NULL, 10), strtod(second, NULL) / 1000);
        if (error)
            answer(json_pack("{ss ss?}", "error", error->message, "remedy", error->remedy));
        else
            answer(target ? target_json()
                          : json_pack("{so}", "objects", ranges_json(&plan.estimate.objects)));
        hs_error_destroy(error);
    }
}

int main(void)
{
    char line[256];
    while (fgets(line, sizeof(line), stdin)) {
        char words[3][64] = {""};
        if (sscanf(line, "%63s %63s %63s", words[0], words[1], words[2]) >= 2)
            obey(words[0], words[1], words[2]);
        (void)fflush(stdout);
    }
    hs_target_destroy(target);
    hs_copy_plan_deinit(&plan);
    hs_snapshot_cache_deinit(&cache);
    return 0;
}
