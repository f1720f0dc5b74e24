#include "base/warnings.h"

#include "base/text.h"

static void add(hs_warnings *warnings, struct hs_warning warning)
{
    if (warning.message && !hs_vec_push(warnings, warning))
        hs_free(warning.message);
}

void hs_warn(hs_warnings *warnings, const char *format, ...)
{
    hs_vec_each (warning, warnings) {
        if (warning->format == format) {
            warning->count++;
            return;
        }
    }
    struct hs_text text = {0};
    HS_TEXT_PRINTF_REST(&text, format);
    add(warnings, (struct hs_warning){.format = format, .message = hs_text_take(&text), .count = 1});
}

void hs_warn_verbatim(hs_warnings *warnings, const char *message, uint64_t count)
{
    add(warnings, (struct hs_warning){.message = hs_strdup(message), .count = count});
}

void hs_warnings_move(hs_warnings *warnings, hs_warnings *from)
{
    hs_vec_each (warning, from)
        add(warnings, *warning);
    hs_vec_deinit(from);
}

void hs_warnings_deinit(hs_warnings *warnings)
{
    hs_vec_each (warning, warnings)
        hs_free(warning->message);
    hs_vec_deinit(warnings);
}
