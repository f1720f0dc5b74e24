#include "capture/slurm/nodes.h"

#include <string.h>

#include "capture/slurm/commands.h"
#include "layout/find/child.h"

#define MOST_ANSWER (16 * HS_MIB)
#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-"

struct search {
    const struct hs_slurm_options *options;
    struct hs_arena *arena;
    hs_slurm_nodes *nodes;
};

struct question {
    const char *const *words; /* NULL once it has been asked */
    struct hs_text *answer;
};

static void ask_once(void *context, size_t queue, hs_strings *words)
{
    (void)queue;
    struct question *question = context;
    for (const char *const *word = question->words; word && *word; word++)
        hs_vec_push(words, *word);
    question->words = NULL;
}

static struct hs_error *take_answer(void *context, size_t queue, int output, const struct hs_error *failure)
{
    (void)queue;
    const struct question *question = context;
    return failure ? hs_error_new(failure->kind, "%s", failure->message)
                   : hs_read_open_file(output, MOST_ANSWER, question->answer);
}

static struct hs_error *ask(const struct search *search, const char *const *words, struct hs_text *answer)
{
    return hs_command_queues_run(&(struct hs_command_queues){
        1, ask_once, take_answer, &(struct question){words, answer}, search->options->node_wait_seconds,
        "asking Slurm", search->options->progress});
}

static struct hs_error *add_nodes(const struct search *search, const char *id, const char *list)
{
    HS_AUTO_TEXT struct hs_text names = {0};
    HS_TRY(ask(search, (const char *const[]){"scontrol", "show", "hostnames", list, NULL}, &names));
    id = hs_arena_string(search->arena, id);
    for (char *rest = names.items, *name; (name = strsep(&rest, "\n"));)
        if (*name && !name[strspn(name, NAME_CHARACTERS)])
            hs_vec_push(search->nodes,
                        (struct hs_slurm_node){.name = hs_arena_string(search->arena, name), .job = id});
    return NULL;
}

static struct hs_error *no_such_job(const char *id)
{
    return hs_error_remedy(
        hs_error_new(HS_ERROR_NOT_FOUND, "Slurm has no running job %s", id),
        "`squeue --me` lists your jobs. For one that has died, see `heapscope run --help`.");
}

/* squeue prints a line for each part of a heterogeneous job, and for each task of an array. */
static struct hs_error *add_part(const struct search *search, const char *id, char *line)
{
    const char *number = strsep(&line, " ");
    const char *task = strsep(&line, " ");
    const char *state = strsep(&line, " ");
    if (!line || number[strspn(number, "0123456789")] || state[strspn(state, NAME_CHARACTERS)])
        return hs_error_new(HS_ERROR_UNSUPPORTED, "squeue's answer on job %s was not understood", id);
    if (strcmp(task, "N/A") != 0 && !strchr(id, '_') && (search->nodes->count || strcmp(number, id) != 0))
        return hs_error_remedy(hs_error_new(HS_ERROR_USAGE, "job %s is an array", id),
                               "Name one of its tasks, as in --job %s_1.", id);
    if (strcmp(state, "RUNNING") != 0)
        return hs_error_remedy(hs_error_new(HS_ERROR_NOT_FOUND, "job %s is %s, not running", id, state),
                               "Only a running job has processes to inspect.");
    return add_nodes(search, number, line);
}

struct hs_error *hs_slurm_find_nodes(const char *id, const struct hs_slurm_options *options,
                                     struct hs_arena *arena, hs_slurm_nodes *nodes)
{
    const struct search search = {options, arena, nodes};
    HS_AUTO_TEXT struct hs_text parts = {0};
    struct hs_error *error = ask(
        &search, (const char *const[]){"squeue", "--noheader", "--jobs", id, "--format", "%A %K %T %N", NULL},
        &parts);
    if (error && strstr(error->message, "Invalid job id")) {
        hs_error_destroy(error);
        return no_such_job(id);
    }
    HS_TRY(error);
    for (char *rest = parts.items, *line; (line = strsep(&rest, "\n"));)
        if (*line)
            HS_TRY(add_part(&search, id, line));
    return nodes->count ? NULL : no_such_job(id);
}
