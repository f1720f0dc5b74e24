#include "analysis/layers/peak.h"

#include <inttypes.h>

#include "base/units.h"

enum {
    /* A look is at the peak if it is short of it by less than one part in this many. */
    PARTS_IN_SHORTFALL = 10
};
#define MILLISECONDS 1e3

static bool is_near_top(const struct hs_peak_note *note)
{
    return note->shortfall_bytes != HS_UNKNOWN && note->shortfall_bytes <= note->bytes / PARTS_IN_SHORTFALL;
}

static void explain_found(const struct hs_peak *peak, enum hs_phase phase, struct hs_text *text)
{
    static const char *const phases[] = {[HS_PHASE_NONE] = "between a step's phases",
                                         [HS_PHASE_OPTIMIZER] = "in the optimizer's step",
                                         [HS_PHASE_FORWARD] = "in the forward pass",
                                         [HS_PHASE_BACKWARD] = "in the backward pass"};
    const struct hs_peak_note *note = &peak->note;
    if (is_near_top(note))
        hs_text_append(text, "This is the peak of a step");
    else
        hs_text_printf(text, "This is the highest of %" PRId64 " look%s at a step", note->looks,
                       note->looks == 1 ? "" : "s");
    hs_text_printf(text, ": %s of tensors%s, %s", hs_bytes_label(note->bytes).text,
                   note->gauge == HS_GAUGE_CUDA ? " on the GPU" : "", phases[phase]);
    if (peak->location)
        hs_text_printf(text, ", at %s in %s", peak->location, peak->function);
    hs_text_append(text, ".");
    if (note->shortfall_bytes == HS_UNKNOWN)
        hs_text_append(text, " This allocator cannot be read while it runs, so the true peak may be higher.");
    else if (!is_near_top(note))
        hs_text_printf(text, " For a moment %s more was in use, which may be an operation's scratch memory.",
                       hs_bytes_label(note->shortfall_bytes).text);
}

void hs_peak_explain_absence(const struct hs_peak_note *note, struct hs_text *text)
{
    struct hs_label watched = hs_duration_label((double)note->watched_milliseconds / MILLISECONDS);
    if (note->outcome == HS_PEAK_NO_TORCH)
        hs_text_append(text, "The process has not imported torch");
    else if (note->outcome == HS_PEAK_NO_STEP)
        hs_text_printf(text, "No whole step showed in %s", watched.text);
    else
        hs_text_printf(text, "The steps stopped before their peak was caught, in %s", watched.text);
    hs_text_append(text, ", so this is an ordinary look and not a step's peak.");
    if (note->outcome != HS_PEAK_NO_TORCH)
        hs_text_append(text, " If a step takes longer, allow more time with --peak-wait.");
}

static bool is_sound(const struct hs_peak_note *note)
{
    return note->outcome >= HS_PEAK_FOUND && note->outcome <= HS_PEAK_MISSED &&
           note->gauge >= HS_GAUGE_NONE && note->gauge <= HS_GAUGE_CUDA && note->steps >= 0 &&
           note->looks >= 0 && note->bytes >= 0 && note->watched_milliseconds >= 0 &&
           (note->shortfall_bytes >= 0 || note->shortfall_bytes == HS_UNKNOWN);
}

bool hs_peak_note_of(const struct hs_target *target, struct hs_peak_note *note)
{
    const struct hs_attachment *attachment = hs_target_attachment(target, HS_NOTE_PEAK);
    if (!attachment || attachment->size != sizeof(*note))
        return false;
    memcpy(note, attachment->bytes, sizeof(*note));
    return is_sound(note);
}

void hs_peak_describe(const struct hs_target *target, struct hs_report *report)
{
    struct hs_peak peak = {0};
    if (!hs_peak_note_of(target, &peak.note))
        return;
    HS_AUTO_TEXT struct hs_text message = {0};
    if (peak.note.outcome == HS_PEAK_FOUND) {
        struct hs_step_position position = hs_step_position(report);
        const struct hs_stack_frame *frame = position.frame;
        peak.phase = hs_phase_name(position.phase);
        if (frame && frame->function) {
            peak.location = hs_arena_printf(&report->arena, "%s:%d", hs_base_name(frame->file), frame->line);
            peak.function = hs_arena_printf(&report->arena, "%s()", frame->function);
        }
        explain_found(&peak, position.phase, &message);
    } else {
        hs_peak_explain_absence(&peak.note, &message);
    }
    peak.message = hs_arena_string(&report->arena, hs_text_string(&message));
    report->peak = hs_arena_copy(&report->arena, &peak, 1, sizeof(peak));
}
