#include "report/formats.h"

struct hs_error *hs_write_html(struct hs_subject subject, const struct hs_render_options *options,
                               struct hs_text *out)
{
    (void)subject, (void)options, (void)out;
    return hs_error_new(HS_ERROR_UNSUPPORTED, "this build has no HTML report");
}
