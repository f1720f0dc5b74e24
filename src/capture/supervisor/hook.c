#include "capture/supervisor/hook.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/file.h"

#define SOURCE_NAME "sitecustomize.py"
#define HOOK_NAME "hook.py"
#define SOCKET_NAME "socket"
/* A plain file of this name keeps Python from writing a bytecode cache. */
#define CACHE_NAME "__pycache__"
#define FAILED "failed "
#define AFTER_GPU "after-gpu "
enum {
    HEXADECIMAL = 16
};

static const unsigned char SOURCE[] = {
#include "src/capture/supervisor/sitecustomize.inc"
};

static const unsigned char HOOK[] = {
#include "src/capture/supervisor/hook.inc"
};

static bool put_file(const struct hs_hook *hook, const char *name, const void *bytes, size_t size)
{
    HS_AUTO_FREE char *path = hs_format("%s/%s", hook->folder, name);
    HS_AUTO_CLOSE int file = path ? open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR) : -1;
    return file >= 0 && write(file, bytes, size) == (ssize_t)size;
}

static bool set_up_in(struct hs_hook *hook, const char *parent)
{
    /* PYTHONPATH cannot hold a colon, and must not depend on the job's working directory. */
    HS_AUTO_FREE char *folder =
        parent && *parent == '/' && !strchr(parent, ':') ? hs_format("%s/heapscope-XXXXXX", parent) : NULL;
    if (!folder || !mkdtemp(folder))
        return false;
    /* The hook removes this folder from sys.path by name, so the name must be canonical. */
    char *real = realpath(folder, NULL);
    hook->folder = hs_strdup(real ? real : folder);
    free(real);
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    hook->socket = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    return hook->folder && hook->socket >= 0 &&
           snprintf(address.sun_path, sizeof(address.sun_path), "%s/" SOCKET_NAME, hook->folder) <
               (int)sizeof(address.sun_path) &&
           bind(hook->socket, (struct sockaddr *)&address, sizeof(address)) == 0 &&
           listen(hook->socket, SOMAXCONN) == 0 && put_file(hook, CACHE_NAME, "", 0) &&
           put_file(hook, HOOK_NAME, HOOK, sizeof(HOOK)) &&
           put_file(hook, SOURCE_NAME, SOURCE, sizeof(SOURCE));
}

struct hs_error *hs_hook_init(struct hs_hook *hook, const char *fallback)
{
    const char *const parents[] = {getenv("TMPDIR"), "/tmp", "/dev/shm", fallback};
    *hook = HS_NO_HOOK;
    for (size_t index = 0; index < HS_COUNT(parents); index++) {
        if (set_up_in(hook, parents[index]))
            return NULL;
        hs_hook_deinit(hook);
    }
    return hs_error_remedy(
        hs_error_new(HS_ERROR_SYSTEM, "there is no temporary folder for the start-up hook"),
        "Set TMPDIR to a folder that you may write to, or use --no-hook.");
}

void hs_hook_deinit(struct hs_hook *hook)
{
    static const char *const names[] = {SOURCE_NAME, HOOK_NAME, SOCKET_NAME, CACHE_NAME};
    hs_close_at(&hook->socket);
    HS_AUTO_CLOSE int folder = hook->folder ? open(hook->folder, O_PATH | O_DIRECTORY | O_CLOEXEC) : -1;
    if (folder >= 0) {
        for (size_t index = 0; index < HS_COUNT(names); index++)
            unlinkat(folder, names[index], 0);
        rmdir(hook->folder);
    }
    hs_free(hook->folder);
    *hook = HS_NO_HOOK;
}

void hs_hook_export(const struct hs_hook *hook)
{
    if (!hook->folder)
        return;
    const char *old = getenv("PYTHONPATH");
    HS_AUTO_FREE char *path = old && *old ? hs_format("%s:%s", hook->folder, old) : hs_strdup(hook->folder);
    if (path)
        setenv("PYTHONPATH", path, true);
}

int hs_hook_accept(const struct hs_hook *hook)
{
    return hook->socket < 0 ? -1 : accept4(hook->socket, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
}

bool hs_hook_receive(int connection, struct hs_hook_message *message)
{
    char bytes[HS_HOOK_MESSAGE_BYTES] = "";
    struct ucred peer;
    socklen_t size = sizeof(peer);
    if (recv(connection, bytes, sizeof(bytes) - 1, 0) <= 0 ||
        getsockopt(connection, SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0)
        return false;
    *message = (struct hs_hook_message){.pid = peer.pid};
    struct hs_gpu_request request;
    if (sscanf(bytes, "gpu %" SCNu64 " %" SCNu64 " %" SCNu64 " %" SCNu64, &request.device, &request.bytes,
               &request.limit, &request.free_bytes) == 4)
        message->gpu_request = request;
    message->follows_gpu_request = hs_starts_with(bytes, AFTER_GPU);
    const char *words = bytes + (message->follows_gpu_request ? strlen(AFTER_GPU) : 0);
    if (hs_starts_with(words, FAILED)) {
        char *rest = NULL;
        message->exception = strtoull(words + strlen(FAILED), &rest, HEXADECIMAL);
        (void)snprintf(message->text, sizeof(message->text), "%s", rest + (*rest == ' '));
    }
    return true;
}

void hs_hook_hang_up(int *connection)
{
    if (*connection < 0)
        return;
    /* Closing is not enough while a forked helper has the descriptor too. */
    shutdown(*connection, SHUT_RDWR);
    close(*connection);
    *connection = -1;
}
