#include "report/steps.h"

#include <string.h>

/* The length of the string literal at `quote`; 1 if it never closes, as with an apostrophe. */
static size_t quoted_length(const char *quote)
{
    for (size_t length = 1; quote[length]; length++) {
        if (quote[length] == *quote)
            return length + 1;
        if (quote[length] == '\\' && quote[length + 1])
            length++;
    }
    return 1;
}

size_t hs_step_length(const char *path)
{
    size_t depth = 0;
    size_t length = 0;
    while (path[length]) {
        char next = path[length];
        if (length && !depth && (next == '.' || next == '['))
            break;
        if (strchr("[(<{", next))
            depth++;
        else if (depth && strchr("])>}", next))
            depth--;
        length += depth && (next == '\'' || next == '"') ? quoted_length(path + length) : 1;
    }
    return length;
}
