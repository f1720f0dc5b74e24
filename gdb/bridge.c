#include "bridge.h"

#include "base/parallel.h"
#include "cli/question.h"
#include "inferior.h"

enum {
    MOST_COMPLETIONS = 10000
};

/* The analysis that later commands reuse. */
static struct hs_gdb_source source;
static struct hs_inspector *inspector;
static bool has_answered;

void hs_gdb_forget(void)
{
    hs_inspector_close(&inspector);
    hs_gdb_source_deinit(&source);
    source = (struct hs_gdb_source){0};
    has_answered = false;
}

static struct hs_error *answer(const struct hs_gdb_inferior *inferior, const struct hs_gdb_request *request)
{
    if (!inspector) {
        HS_TRY(hs_gdb_source_init(&source, inferior));
        HS_TRY(hs_inspector_open_target(source.target, &source.progress, &inspector));
    }
    struct hs_question question = {request->argument_count, request->arguments, request->allows_colour,
                                   &source.progress};
    const struct hs_report *report = NULL;
    HS_AUTO_TEXT struct hs_text output = {0};
    HS_AUTO_TEXT struct hs_text paths = {0};
    HS_TRY(hs_question_answer(&question, inspector, &output, &report));
    for (size_t index = 0; index < HS_MIN(report->holders.count, MOST_COMPLETIONS); index++)
        hs_text_printf(&paths, "%s\n", report->holders.items[index].path);
    request->succeed(hs_text_string(&output), hs_text_string(&paths));
    return NULL;
}

void hs_gdb_run(const struct hs_gdb_inferior *inferior, const struct hs_gdb_request *request)
{
    /* Any read of the target may call back into gdb. */
    hs_parallel_confine(true);
    struct hs_error *error = answer(inferior, request);
    hs_parallel_confine(false);
    has_answered |= !error;
    /* A mistyped command leaves a finished analysis valid. Any other error may not. */
    bool is_mistyped = error && (error->kind == HS_ERROR_USAGE || error->kind == HS_ERROR_NOT_FOUND);
    if (!has_answered || source.is_stopped || (error && !is_mistyped))
        hs_gdb_forget();
    if (!error)
        return;
    HS_AUTO_TEXT struct hs_text message = {0};
    hs_text_printf(&message, "heapscope: %s\n%s", error->message, error->remedy ? error->remedy : "");
    hs_error_destroy(error);
    request->fail(hs_text_string(&message));
}
