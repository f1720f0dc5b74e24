#include <jansson.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

#include "capture/budget.h"
#include "cli/console.h"
#include "cli/question.h"
#include "cli/reporting.h"

enum {
    MOST_WORDS = 32
};

static struct hs_error *list_tensors(struct hs_inspector *inspector, struct hs_text *out)
{
    struct hs_tensor_list list = {0};
    struct hs_error *error = hs_inspector_tensors(inspector, &list);
    if (!error)
        error = hs_render_tensors(&list, out);
    hs_arena_deinit(&list.arena);
    return error;
}

static struct hs_error *answer(struct hs_inspector *inspector, const char *line, struct hs_text *out)
{
    json_auto_t *array = json_loads(line, 0, NULL);
    char *words[MOST_WORDS + 1] = {0};
    int count = 0;
    while (count < MOST_WORDS &&
           (words[count] = (char *)json_string_value(json_array_get(array, (size_t)count))))
        count++;
    if (!count || (size_t)count != json_array_size(array))
        return hs_error_new(HS_ERROR_USAGE, "a question is a JSON array of words, such as [\"report\"]");
    if (strcmp(words[0], "tensors") == 0)
        return count == 1 ? list_tensors(inspector, out)
                          : hs_error_new(HS_ERROR_USAGE, "`tensors` takes no options");
    const struct hs_report *report = NULL;
    return hs_question_answer(&(struct hs_question){count, words, false, NULL}, inspector, out, &report);
}

static struct hs_error *run(struct hs_arguments *arguments)
{
    HS_AUTO_INSPECTOR struct hs_inspector *inspector = NULL;
    HS_TRY(hs_cli_prepare(arguments));
    /* The program that asks is often the job itself. */
    hs_budget_limit_memory();
    bool is_series = arguments->operand_count > 1 || arguments->given & HS_OPTIONS_LEAK_TEST;
    HS_TRY(is_series ? hs_cli_open_series(arguments, &inspector)
                     : hs_cli_open(arguments, arguments->operands[0], &inspector));
    char *line = NULL;
    for (size_t size = 0; getline(&line, &size, stdin) > 0;) {
        HS_AUTO_TEXT struct hs_text out = {0};
        struct hs_error *error = answer(inspector, line, &out);
        if (error) {
            hs_text_truncate(&out, 0);
            hs_text_printf(&out, "%s\n%s", error->message, error->remedy ? error->remedy : "");
        }
        hs_console_clear();
        printf("%s %zu\n%s", error ? "error" : "ok", out.count, hs_text_string(&out));
        (void)fflush(stdout);
        hs_error_destroy(error);
    }
    free(line);
    return NULL;
}

const struct hs_command hs_command_query = {
    .name = "query",
    .operands = "TARGET...",
    .summary = "answer a program's questions about one heap",
    .details = "Analyses a pid or a file once; several files are compared, as by `diff`. Each line of "
               "standard input\n"
               "is a question, as a JSON array of words: tensors; or report, show PATH or why ADDRESS, with "
               "a report's\n"
               "options. Each answer is a line with `ok` or `error` and a length, and then that many bytes.",
    .examples = "echo '[\"show\", \"losses\", \"--format\", \"json\"]' | heapscope query job.dump\n",
    .options = HS_OPTIONS_CORE | HS_OPTIONS_LEAK_TEST | HS_OPTION_MAX_PAUSE | HS_OPTION_MAX_MEMORY,
    .least_operands = 1,
    .most_operands = INT_MAX,
    .run = run,
};
