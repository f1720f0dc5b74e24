#include "report/render.h"

#include <string.h>
#include <strings.h>

#include "report/formats.h"

static const struct {
    const char *name;
    const char *endings[3];
    struct hs_error *(*write)(struct hs_subject, const struct hs_render_options *, struct hs_text *);
} formats[] = {
    [HS_FORMAT_TEXT] = {"text", {".txt"}, hs_write_text},
    [HS_FORMAT_JSON] = {"json", {".json"}, hs_write_json},
    [HS_FORMAT_HTML] = {"html", {".html", ".htm"}, hs_write_html},
    [HS_FORMAT_PPROF] = {"pprof", {".pprof", ".pprof.gz", ".pb.gz"}, hs_write_pprof},
    [HS_FORMAT_SNAPSHOT] = {"snapshot", {".pickle", ".pkl"}, hs_write_snapshot},
};

struct hs_error *hs_format_parse(const char *name, enum hs_format *format)
{
    for (size_t index = 0; index < HS_COUNT(formats); index++) {
        if (strcasecmp(name, formats[index].name) == 0) {
            *format = (enum hs_format)index;
            return NULL;
        }
    }
    return hs_error_remedy(hs_error_new(HS_ERROR_USAGE, "'%s' is not a report format", name),
                           "Choose text, json, html, pprof or snapshot.");
}

bool hs_format_of_file(const char *path, enum hs_format *format)
{
    size_t length = strlen(path);
    for (size_t index = 0; index < HS_COUNT(formats); index++) {
        for (size_t place = 0; place < HS_COUNT(formats[index].endings); place++) {
            const char *ending = formats[index].endings[place];
            if (ending && length >= strlen(ending) &&
                strcasecmp(path + length - strlen(ending), ending) == 0) {
                *format = (enum hs_format)index;
                return true;
            }
        }
    }
    return false;
}

static bool is_device_name(const char *name)
{
    static const char *const types[] = {"cpu",  "cuda", "hip",  "hpu", "ipu",
                                        "meta", "mps",  "mtia", "xla", "xpu"};
    size_t length = strcspn(name, ":");
    const char *number = name + length + 1;
    if (name[length] && (!*number || number[strspn(number, "0123456789")]))
        return false;
    for (size_t index = 0; index < HS_COUNT(types); index++)
        if (length == strlen(types[index]) && strncasecmp(name, types[index], length) == 0)
            return true;
    return false;
}

/* A real device that holds nothing gets a note in the report; only a misspelt one is an error. */
static struct hs_error *check_device(struct hs_subject subject, const struct hs_render_options *options)
{
    if (!options->device || is_device_name(options->device))
        return NULL;
    for (size_t index = 0; index < hs_subject_count(subject); index++)
        if (!hs_view_misses_device(&(struct hs_view){hs_subject_report(subject, index), options}))
            return NULL;
    return hs_error_remedy(hs_error_new(HS_ERROR_USAGE, "'%s' is not a device", options->device),
                           "Name it as torch does: cpu, cuda:0, or cuda for every GPU.");
}

static struct hs_error *render(struct hs_subject subject, const struct hs_render_options *options,
                               struct hs_text *out)
{
    uint64_t failures = hs_alloc_failures();
    HS_TRY(check_device(subject, options));
    HS_TRY(formats[options->format].write(subject, options, out));
    return hs_alloc_failures() == failures ? NULL : hs_error_no_memory();
}

struct hs_error *hs_render(const struct hs_report *report, const struct hs_render_options *options,
                           struct hs_text *out)
{
    return render((struct hs_subject){.report = report}, options, out);
}

struct hs_error *hs_render_job(const struct hs_job_report *job, const struct hs_render_options *options,
                               struct hs_text *out)
{
    return render((struct hs_subject){.job = job}, options, out);
}
