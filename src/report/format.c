/* The names of the output formats, and the file endings that imply them. */
#include <string.h>

#include "report/render.h"

static const struct {
    const char *name;
    const char *endings[2];
} formats[] = {
    [HS_FORMAT_TEXT] = {"text", {".txt"}},
    [HS_FORMAT_JSON] = {"json", {".json"}},
    [HS_FORMAT_HTML] = {"html", {".html", ".htm"}},
    [HS_FORMAT_PPROF] = {"pprof", {".pprof", ".pb.gz"}},
};

struct hs_error *hs_format_parse(const char *name, enum hs_format *format)
{
    for (size_t index = 0; index < HS_COUNT(formats); index++) {
        if (strcmp(name, formats[index].name) == 0) {
            *format = (enum hs_format)index;
            return NULL;
        }
    }
    return hs_error_new(HS_ERROR_USAGE, "--format takes text, json, html or pprof, not '%s'", name);
}

bool hs_format_of_file(const char *path, enum hs_format *format)
{
    for (size_t index = 0; index < HS_COUNT(formats); index++) {
        for (size_t ending = 0; ending < HS_COUNT(formats[index].endings); ending++) {
            if (formats[index].endings[ending] && hs_ends_with(path, formats[index].endings[ending])) {
                *format = (enum hs_format)index;
                return true;
            }
        }
    }
    return false;
}
