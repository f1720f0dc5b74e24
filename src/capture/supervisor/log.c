#include "capture/supervisor/log.h"

#include <poll.h>
#include <string.h>
#include <unistd.h>

void hs_log_add(struct hs_log *log, const char *format, ...)
{
    HS_TEXT_PRINTF_REST(&log->waiting, format);
    hs_text_append_bytes(&log->waiting, "", 1);
    hs_log_flush(log);
}

bool hs_log_flush(struct hs_log *log)
{
    while (log->written < log->waiting.count) {
        if (poll(&(struct pollfd){.fd = STDERR_FILENO, .events = POLLOUT}, 1, 0) <= 0)
            return false;
        const char *lines = hs_text_string(&log->waiting) + log->written;
        log->written += strlen(lines) + 1;
        log->print(lines);
    }
    hs_text_truncate(&log->waiting, 0);
    log->written = 0;
    return true;
}

void hs_log_print(const struct hs_log *log, const char *format, ...)
{
    HS_AUTO_TEXT struct hs_text text = {0};
    HS_TEXT_PRINTF_REST(&text, format);
    log->print(hs_text_string(&text));
}
