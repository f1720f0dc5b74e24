#include "fuzz/support/checks.h"

#include <jansson.h>
#include <stdio.h>
#include <sys/mman.h>

#include "base/file.h"
#include "report/render.h"
#include "target/core/unpack.h"

void fuzz_fail(const char *format, ...)
{
    HS_AUTO_TEXT struct hs_text message = {0};
    HS_TEXT_PRINTF_REST(&message, format);
    (void)fprintf(stderr, "check failed: %s\n", hs_text_string(&message));
    abort();
}

void fuzz_require_success(struct hs_error *error)
{
    if (error)
        fuzz_fail("%s", error->message);
}

bool fuzz_is_refused(struct hs_error *error)
{
    if (!error)
        return false;
    FUZZ_REQUIRE(*error->message);
    fuzz_require_inert(error->message);
    fuzz_require_inert(error->remedy ? error->remedy : "");
    hs_error_destroy(error);
    return true;
}

void fuzz_require_inert(const char *string)
{
    json_t *valid = json_string(string);
    FUZZ_REQUIRE(valid);
    json_decref(valid);
    for (const char *next = string; *next; next++)
        if (((uint8_t)*next < ' ' && *next != '\n') || *next == '\x7f')
            fuzz_fail("a control character follows \"%.*s\"", (int)(next - string), string);
}

void fuzz_require_ordered(const hs_mappings *mappings)
{
    hs_addr end = 0;
    hs_vec_each (mapping, mappings) {
        FUZZ_REQUIRE(mapping->name && end <= mapping->range.start &&
                     mapping->range.start < mapping->range.end);
        end = mapping->range.end;
    }
}

void fuzz_require_sound(const struct hs_report *report)
{
    int64_t tensor_bytes = hs_usage_tensor_bytes(report, &report->totals);
    struct hs_usage left = report->totals;
    hs_vec_each (holder, &report->holders) {
        int64_t own_bytes = hs_usage_tensor_bytes(report, &holder->usage);
        FUZZ_REQUIRE(own_bytes >= 0 && holder->usage.graph_nodes >= 0 && holder->usage.host_bytes >= 0);
        tensor_bytes -= own_bytes;
        left.graph_nodes -= holder->usage.graph_nodes;
        left.host_bytes -= holder->usage.host_bytes;
    }
    FUZZ_REQUIRE(!tensor_bytes && !left.graph_nodes && !left.host_bytes);

    int64_t resident = 0;
    hs_vec_each (part, &report->memory.parts) {
        FUZZ_REQUIRE(part->bytes >= 0 || part->bytes == HS_UNKNOWN);
        resident += HS_MAX(part->bytes, 0);
    }
    FUZZ_REQUIRE(!report->memory.parts.count || report->memory.rss == HS_UNKNOWN ||
                 resident == report->memory.rss);
}

static void require_json(const struct hs_text *text)
{
    json_error_t fault;
    json_t *value = json_loadb(text->items, text->count, 0, &fault);
    if (!value)
        fuzz_fail("the JSON is not valid: %s", fault.text);
    json_decref(value);
}

void fuzz_render(const struct hs_report *report, size_t top, size_t width)
{
    for (enum hs_format format = HS_FORMAT_TEXT; format <= HS_FORMAT_PPROF; format++) {
        HS_AUTO_TEXT struct hs_text out = {0};
        struct hs_render_options options = {.format = format, .top = top, .width = width};
        if (fuzz_is_refused(hs_render(report, &options, &out)))
            continue;
        if (format == HS_FORMAT_JSON)
            require_json(&out);
        if (format == HS_FORMAT_TEXT) {
            hs_render_verdict(report, &out);
            fuzz_require_inert(hs_text_string(&out));
        }
    }
}

struct fuzz_file fuzz_file_create(const void *bytes, size_t size)
{
    struct fuzz_file created = {.file = memfd_create("input", MFD_CLOEXEC)};
    (void)snprintf(created.path, sizeof(created.path), "/proc/self/fd/%d", created.file);
    fuzz_require_success(hs_file_write_all(created.file, bytes, size, created.path));
    return created;
}

struct fuzz_file fuzz_file_unpack(const char *path)
{
    HS_AUTO_CLOSE int packed = -1;
    HS_CLEANUP(hs_span_unmap) struct hs_span image = {0};
    fuzz_require_success(hs_file_open_regular(path, &packed));
    fuzz_require_success(hs_core_unpack(packed, path, NULL, &image));
    return fuzz_file_create(image.bytes, image.size);
}
