/* Runs Slurm's commands side by side, so that one which hangs holds up no other. */
#pragma once

#include "base/progress.h"
#include "base/vec.h"

/* Each queue, such as one node's, runs one command at a time. */
struct hs_command_queues {
    size_t count;
    /* Appends the queue's next command, which it owns, to `words`; or nothing, if the queue is empty. */
    void (*next)(void *context, size_t queue, hs_strings *words);
    /*
     * `output` is a file with what the command printed. `failure` is NULL, or why the command failed, and is
     * HS_ERROR_SYSTEM if it was ended for its silence. An error from here ends all commands.
     */
    struct hs_error *(*finish)(void *context, size_t queue, int output, const struct hs_error *failure);
    void *context;
    double most_silent_seconds;
    const char *stage;
    const struct hs_progress *progress;
};

/* Returns when every queue is empty. It leaves no child and no file behind. */
struct hs_error *hs_command_queues_run(const struct hs_command_queues *queues);
