/* The supervisor's side of the start-up hook (hook.py): a private folder with the script and a
 * socket. */
#pragma once

#include "analysis/notes.h"
#include "base/error.h"

enum {
    HS_HOOK_MESSAGE_BYTES = 8192
};

struct hs_hook {
    char *folder; /* NULL without a hook */
    int socket;
};

#define HS_NO_HOOK ((struct hs_hook){.socket = -1})

struct hs_hook_message {
    int64_t pid;
    struct hs_gpu_request gpu_request; /* one that the CUDA allocator is giving up on; or zeros */
    hs_addr exception;                 /* an uncaught one, or 0 */
    bool follows_gpu_request;          /* the exception is that of the last request that was sent */
    char text[HS_HOOK_MESSAGE_BYTES];  /* the exception's type and message, raw */
};

/* `fallback` is where its folder goes if no temporary folder can be written. */
struct hs_error *hs_hook_init(struct hs_hook *hook, const char *fallback);
/* Removes the folder. */
void hs_hook_deinit(struct hs_hook *hook);
/* Changes this process's environment, so that a Python which it starts loads the hook. */
void hs_hook_export(const struct hs_hook *hook);

/* A new connection from a hook, or -1. None of these functions blocks. */
int hs_hook_accept(const struct hs_hook *hook);
/* For a connection that has become readable. False if it brought no message. */
bool hs_hook_receive(int connection, struct hs_hook_message *message);
/* Lets the waiting process continue, and sets `connection` to -1, which it may be already. */
void hs_hook_hang_up(int *connection);
