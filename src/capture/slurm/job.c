#include "capture/slurm/job.h"

#include <inttypes.h>
#include <jansson.h>
#include <string.h>
#include <unistd.h>

#include "capture/slurm/commands.h"
#include "target/proc/proc.h"

enum {
    MOST_RANKS_ON_A_NODE = 4096,
    MOST_FAILURES_SHOWN = 10,
    /* `dump --peak` is silent while it watches, and may wait anew for each of several steps and looks. */
    STEPS_TO_A_PEAK = 20,
};

static void add_words(hs_strings *words, const char *const *more)
{
    while (*more)
        hs_vec_push(words, *more++);
}

/* The step shares the job's cores and memory, so it starts at once, and its failure does not end the job. */
static void start_step(const struct hs_slurm_job *job, const struct hs_slurm_node *node, hs_strings *words)
{
    add_words(words,
              (const char *const[]){"srun", "--overlap", "--jobid", node->job, "--nodelist", node->name,
                                    "--nodes=1", "--ntasks=1", "--mem=0", "--mpi=none", "--chdir=/",
                                    "--input=none", "--job-name=heapscope", "--quiet", job->program, NULL});
}

static void note_missing(struct hs_slurm_job *job, const char *host, int64_t pid, const char *reason)
{
    hs_vec_push(&job->missing, (struct hs_missing_process){host, pid, hs_arena_string(&job->arena, reason)});
}

static void list_node(void *context, size_t index, hs_strings *words)
{
    struct hs_slurm_job *job = context;
    struct hs_slurm_node *node = &job->nodes.items[index];
    if (node->was_asked)
        return;
    node->was_asked = true;
    start_step(job, node, words);
    add_words(words, (const char *const[]){"ps", "--job", node->job, "--format=json", NULL});
}

static bool has_role(const json_t *process, const char *role)
{
    const char *own = json_string_value(json_object_get(process, "role"));
    return own && strcmp(own, role) == 0;
}

/* Beside ranks with torch, a Python without it is a script that starts or watches them. */
static void add_ranks(struct hs_slurm_job *job, size_t node, const json_t *processes)
{
    size_t count = HS_MIN(json_array_size(processes), MOST_RANKS_ON_A_NODE);
    bool has_torch = false;
    for (size_t index = 0; index < count; index++)
        has_torch |= has_role(json_array_get(processes, index), "main") &&
                     json_is_true(json_object_get(json_array_get(processes, index), "torch"));
    for (size_t index = 0; index < count; index++) {
        const json_t *process = json_array_get(processes, index);
        const json_t *rank = json_object_get(process, "rank");
        if (has_role(process, "main") && !(has_torch && json_is_false(json_object_get(process, "torch"))))
            hs_vec_push(
                &job->ranks,
                (struct hs_slurm_rank){.host = job->nodes.items[node].name,
                                       .pid = json_integer_value(json_object_get(process, "pid")),
                                       .rank = json_is_integer(rank) ? json_integer_value(rank) : HS_UNKNOWN,
                                       .node = node});
    }
}

static struct hs_error *take_list(void *context, size_t node, int output, const struct hs_error *failure)
{
    struct hs_slurm_job *job = context;
    json_auto_t *list = !failure && lseek(output, 0, SEEK_SET) == 0 ? json_loadfd(output, 0, NULL) : NULL;
    size_t known = job->ranks.count;
    add_ranks(job, node, json_object_get(list, "processes"));
    if (job->ranks.count == known)
        note_missing(job, job->nodes.items[node].name, HS_UNKNOWN,
                     failure ? failure->message
                     : list  ? "no Python process of the job runs there"
                             : "its list of processes was mixed with other output, such as a task prolog's");
    return NULL;
}

struct hs_error *hs_slurm_job_failure(const struct hs_slurm_job *job)
{
    HS_AUTO_TEXT struct hs_text reasons = {0};
    for (size_t index = 0; index < HS_MIN(job->missing.count, MOST_FAILURES_SHOWN); index++)
        hs_text_printf(&reasons, "%s: %s\n", job->missing.items[index].host,
                       job->missing.items[index].reason);
    return hs_error_remedy(hs_error_new(HS_ERROR_UNSUPPORTED, "no process of the job could be inspected"),
                           "%sEach node needs heapscope at %s. --node-wait gives slow nodes more time.",
                           hs_text_string(&reasons), job->program);
}

struct hs_error *hs_slurm_job_init(struct hs_slurm_job *job, const char *id, struct hs_slurm_options options)
{
    uint64_t failures = hs_alloc_failures();
    *job = (struct hs_slurm_job){.options = options};
    if (options.node_wait_seconds <= 0)
        job->options.node_wait_seconds = HS_DEFAULT_NODE_WAIT_SECONDS;
    HS_AUTO_TEXT struct hs_text program = {0};
    if (!hs_proc_read_link(getpid(), "exe", &program))
        return hs_error_new(HS_ERROR_SYSTEM, "cannot tell this program's own path from /proc");
    job->program = hs_arena_string(&job->arena, hs_text_string(&program));
    HS_TRY(hs_slurm_find_nodes(id, &job->options, &job->arena, &job->nodes));
    if (hs_alloc_failures() == failures)
        HS_TRY(hs_command_queues_run(&(struct hs_command_queues){
            job->nodes.count, list_node, take_list, job, job->options.node_wait_seconds,
            "finding the job's ranks", options.progress}));
    if (hs_alloc_failures() != failures)
        return hs_error_no_memory();
    return job->ranks.count ? NULL : hs_slurm_job_failure(job);
}

void hs_slurm_job_deinit(struct hs_slurm_job *job)
{
    hs_vec_deinit(&job->nodes);
    hs_vec_deinit(&job->ranks);
    hs_vec_deinit(&job->missing);
    hs_arena_deinit(&job->arena);
}

struct round {
    struct hs_slurm_job *job;
    hs_slurm_receiver *receive;
    void *context;
};

static void dump_next_rank(void *context, size_t index, hs_strings *words)
{
    struct hs_slurm_job *job = ((struct round *)context)->job;
    struct hs_slurm_node *node = &job->nodes.items[index];
    while (node->next_rank < job->ranks.count &&
           (job->ranks.items[node->next_rank].node != index || job->ranks.items[node->next_rank].has_failed))
        node->next_rank++;
    if (node->next_rank == job->ranks.count)
        return;
    start_step(job, node, words);
    add_words(words,
              (const char *const[]){
                  "dump", "--output=-",
                  hs_arena_printf(&job->arena, "%" PRId64, job->ranks.items[node->next_rank].pid), NULL});
    if (job->options.max_pause_seconds > 0)
        hs_vec_push(words, hs_arena_printf(&job->arena, "--max-pause=%fs", job->options.max_pause_seconds));
    if (job->options.peak_wait_seconds > 0)
        hs_vec_push(words, hs_arena_printf(&job->arena, "--peak-wait=%fs", job->options.peak_wait_seconds));
}

static void fail_rank(struct hs_slurm_job *job, struct hs_slurm_rank *rank, const char *reason)
{
    rank->has_failed = true;
    note_missing(job, rank->host, rank->pid, reason);
}

static struct hs_error *take_dump(void *context, size_t node, int output, const struct hs_error *failure)
{
    const struct round *round = context;
    struct hs_slurm_job *job = round->job;
    size_t index = job->nodes.items[node].next_rank++;
    struct hs_error *error = failure ? NULL : round->receive(round->context, index, output);
    if (error && error->kind == HS_ERROR_CANCELLED)
        return error;
    if (failure || error)
        fail_rank(job, &job->ranks.items[index], (failure ? failure : error)->message);
    hs_error_destroy(error);
    /* Waiting as long for each of a silent node's other ranks would hold up the report. */
    hs_vec_each (rank, &job->ranks)
        if (failure && failure->kind == HS_ERROR_SYSTEM && rank->node == node &&
            rank > &job->ranks.items[index] && !rank->has_failed)
            fail_rank(job, rank, failure->message);
    return NULL;
}

struct hs_error *hs_slurm_job_dump(struct hs_slurm_job *job, hs_slurm_receiver *receive, void *context)
{
    hs_vec_each (node, &job->nodes)
        node->next_rank = 0;
    double most_seconds = job->options.node_wait_seconds + STEPS_TO_A_PEAK * job->options.peak_wait_seconds;
    return hs_command_queues_run(&(struct hs_command_queues){
        job->nodes.count, dump_next_rank, take_dump, &(struct round){job, receive, context}, most_seconds,
        "dumping the job's ranks", job->options.progress});
}
