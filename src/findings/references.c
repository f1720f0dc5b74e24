/* Rules on references that keep more than was meant: cycles, tracebacks, optimizer state and views. */
#include "findings/rules.h"

/* Imports and start-up leave a few mebibytes of garbage in every job. */
#define LEAST_CYCLE_BYTES HS_MEBIBYTES(8)
/* With the collector on, a few steps' garbage is always waiting for its next pass. */
#define LEAST_CYCLE_BYTES_WITH_GC HS_MEBIBYTES(48)
/* Less than this is not worth a change to the code. Libraries keep small tracebacks and views too. */
#define LEAST_BYTES HS_MEBIBYTES(16)
/* Views of fewer buffers than this are ordinary indexing, such as a batch of a dataset, unless it is huge. */
#define MANY_BUFFERS 8
#define LEAST_BYTES_OF_FEW_BUFFERS HS_MEBIBYTES(256)

static const char *describe_cycles(struct hs_judge *judge, const struct hs_variable *variable,
                                   const char *where)
{
    const struct hs_garbage_cycles *cycles = &variable->cycles;
    struct hs_arena *arena = &judge->report->arena;
    return hs_arena_printf(
        arena, "%s is kept by %s unreachable cycle%s of %s%s%s.",
        hs_bytes_label(hs_variable_bytes(variable)).text, hs_count_label(cycles->count).text,
        cycles->count == 1 ? "" : "s", variable->holder->type, where,
        cycles->route ? hs_arena_printf(arena, " (%s leads back to the start)", cycles->route) : "");
}

void hs_rule_native_cycle(struct hs_judge *judge, const struct hs_variable *variable)
{
    int64_t bytes = hs_variable_bytes(variable);
    if (!variable->cycles.is_hidden_from_gc || bytes < HS_WORTH_AN_EXCUSE)
        return;
    const char *seen = describe_cycles(judge, variable, " through the autograd graph");
    if (bytes < LEAST_CYCLE_BYTES)
        hs_excuse(judge, variable->holder, "%s That is too little to matter yet.", seen);
    else if (variable->cycles.passes_through_grad)
        hs_accuse(judge, variable->holder, bytes,
                  "Use torch.autograd.grad(..., create_graph=True), which sets no .grad, or set the tensor's "
                  ".grad to None when you have used it.",
                  "%s is kept by tensors whose .grad has a graph that leads back to them, as "
                  "backward(create_graph=True) leaves it. Python's collector cannot free such a cycle.",
                  hs_bytes_label(bytes).text);
    else
        hs_accuse(judge, variable->holder, bytes,
                  "Keep a tensor out of its own hooks and its function's ctx (use ctx.save_for_backward()), "
                  "detach() in pack hooks, and use torch.autograd.grad() for create_graph=True.",
                  "%s Python's collector does not see into that graph, so gc.collect() is no cure.", seen);
}

static const char *fix_for_cycle(const struct hs_variable *variable, bool is_gc_enabled)
{
    if (variable->role == HS_ROLE_EXCEPTION)
        return "Do not keep the exception in a local of the frame that caught it, or del that local when "
               "done.";
    return is_gc_enabled ? "Break the cycle, with weakref or by clearing that attribute when done, or call "
                           "gc.collect() now and then."
                         : "Break the cycle, with weakref or by clearing that attribute when done, or call "
                           "gc.collect() or gc.enable().";
}

/* Tensors' data does not bring the collector's next pass nearer, so their garbage can climb without end. */
static bool is_piling_up(const struct hs_report *report, const struct hs_variable *variable)
{
    for (size_t index = 0; report->growth && index < report->growth->rows.count; index++) {
        const struct hs_holder *row = &report->growth->rows.items[index];
        if (strcmp(row->path, variable->holder->path) == 0)
            return row->trends.tensor_bytes.climbs && row->trends.tensor_bytes.change >= LEAST_CYCLE_BYTES;
    }
    return false;
}

void hs_rule_garbage_cycle(struct hs_judge *judge, const struct hs_variable *variable)
{
    int64_t bytes = hs_variable_bytes(variable);
    bool is_enabled = judge->evidence->is_gc_enabled;
    if (!variable->cycles.count || variable->cycles.is_hidden_from_gc || bytes < HS_WORTH_AN_EXCUSE)
        return;
    const char *seen = describe_cycles(judge, variable, "");
    if (bytes < (is_enabled && !is_piling_up(judge->report, variable) ? LEAST_CYCLE_BYTES_WITH_GC
                                                                      : LEAST_CYCLE_BYTES))
        hs_excuse(judge, variable->holder, "%s %s", seen,
                  is_enabled ? "The garbage collector is on, and this much may be waiting for its next pass."
                             : "That is too little to matter yet.");
    else
        hs_accuse(judge, variable->holder, bytes, fix_for_cycle(variable, is_enabled),
                  "%s Only the garbage collector can free it, and %s.", seen,
                  is_enabled ? "that runs by the count of objects, not by their size"
                             : "that is switched off");
}

void hs_rule_traceback(struct hs_judge *judge, const struct hs_variable *variable)
{
    const struct hs_holder *holder = variable->holder;
    struct hs_subtotal frames = variable->finished_frames;
    /* The frames of one traceback share their arguments, which then count under the exception alone. */
    int64_t bytes = variable->role == HS_ROLE_EXCEPTION ? hs_variable_bytes(variable)
                                                        : HS_MIN(frames.bytes, hs_variable_bytes(variable));
    if (!frames.count || bytes < HS_WORTH_AN_EXCUSE)
        return;
    if (bytes < LEAST_BYTES)
        hs_excuse(judge, holder, "It keeps finished frames alive, but their local variables take only %s.",
                  hs_bytes_label(bytes).text);
    else
        hs_accuse(judge, holder, bytes,
                  hs_starts_with(holder->path, "sys.last_")
                      ? "Raise a small exception, such as 1/0, to replace it, or call "
                        "traceback.clear_frames(sys.last_traceback)."
                      : "Store str(error) or traceback.format_exc(), or error.with_traceback(None).",
                  "%s keeps %s finished frame%s alive, as a stored exception's traceback does, and with them "
                  "their local variables (%s).",
                  holder->path, hs_count_label(frames.count).text, frames.count == 1 ? "" : "s",
                  hs_bytes_label(bytes).text);
}

void hs_rule_stale_optimizer_state(struct hs_judge *judge, const struct hs_variable *variable)
{
    struct hs_subtotal stale = variable->stale_parameters;
    if (stale.bytes >= LEAST_BYTES)
        hs_accuse(judge, variable->holder, stale.bytes,
                  "When you replace a parameter, call optimizer.state.pop(old), or make a new optimizer.",
                  "%s keeps %s parameters that are in no param group any more, with their state (%s).",
                  variable->holder->path, hs_count_label(stale.count).text, hs_bytes_label(stale.bytes).text);
    else if (stale.count)
        hs_excuse(judge, variable->holder,
                  "It keeps state for parameters that are in no param group, but only %s of it.",
                  hs_bytes_label(stale.bytes).text);
}

void hs_rule_pinning_views(struct hs_judge *judge, const struct hs_variable *variable)
{
    const struct hs_pinned_buffers *pinned = &variable->pinned;
    int64_t wasted = pinned->bytes - pinned->viewed_bytes;
    if (wasted < HS_WORTH_AN_EXCUSE || variable->root >= HS_ROOT_NATIVE)
        return;
    const char *seen =
        hs_arena_printf(&judge->report->arena,
                        "keeps %s of data alive to show %s: it holds small views of %s larger buffer%s",
                        hs_bytes_label(pinned->bytes).text, hs_bytes_label(pinned->viewed_bytes).text,
                        hs_count_label(pinned->count).text, pinned->count == 1 ? "" : "s");
    if (variable->is_model)
        hs_excuse(judge, variable->holder, "It %s. Libraries cut parameters from flat buffers on purpose.",
                  seen);
    else if (wasted < (pinned->count >= MANY_BUFFERS ? LEAST_BYTES : LEAST_BYTES_OF_FEW_BUFFERS))
        hs_excuse(judge, variable->holder, "It %s. Ordinary indexing leaves that much.", seen);
    else
        hs_accuse(judge, variable->holder, wasted,
                  pinned->of_arrow > pinned->count / 2
                      ? "Store a copy of the slice: table.take(list(range(n))) or .to_pylist(); slice() does "
                        "not copy."
                  : pinned->arrays > pinned->count / 2
                      ? "Store a copy of the slice: array[...].copy()."
                      : "Store a copy of the slice: tensor[...].clone(); detach() does not copy.",
                  "%s %s.", variable->holder->path, seen);
}
