/* The HTML report: the page of page/, around the JSON that its script reads. */
#include <string.h>

#include "report/formats.h"
#include "report/page/page.h"

/* With the page's own code, this stays under 3 MB. */
#define JSON_BYTES_MOST (2500 * HS_KIB)
/* Rows for each measure: to start with, for the whole job, and at the least for each of its processes. */
#define ROWS_MOST 1000
#define ROWS_PER_PROCESS 10

/* In JSON, "<" occurs only inside strings; without it, no text can end the element that holds them. */
static void append_embeddable(struct hs_text *out, const char *json)
{
    while (*json) {
        size_t length = strcspn(json, "<");
        hs_text_append_bytes(out, json, length);
        json += length;
        if (*json) {
            hs_text_append(out, "\\u003c");
            json++;
        }
    }
}

struct hs_error *hs_write_html(struct hs_subject subject, const struct hs_render_options *options,
                               struct hs_text *out)
{
    struct hs_render_options fitted = *options;
    fitted.top = HS_MAX(ROWS_MOST / HS_MAX(hs_subject_count(subject), 1), ROWS_PER_PROCESS);
    hs_text_append(out, (const char *)hs_page_before_report);
    for (size_t start = out->count;; fitted.top /= 2) {
        HS_AUTO_TEXT struct hs_text json = {0};
        HS_TRY(hs_write_page_json(subject, &fitted, &json));
        append_embeddable(out, hs_text_string(&json));
        if (out->count - start <= JSON_BYTES_MOST || fitted.top == 1)
            break;
        hs_text_truncate(out, start);
    }
    hs_text_append(out, (const char *)hs_page_after_report);
    return NULL;
}
