#include "analysis/layers/phase.h"

#include "analysis/holders/places.h"

enum hs_phase hs_phase_of_call(const char *function, const char *file)
{
    static const struct {
        const char *file, *function;
        enum hs_phase phase;
    } calls[] = {
        {"torch/autograd/__init__.py", "backward", HS_PHASE_BACKWARD},
        {"torch/autograd/__init__.py", "grad", HS_PHASE_BACKWARD},
        {"torch/nn/modules/module.py", "_call_impl", HS_PHASE_FORWARD},
        /* Optimizer wraps the step of each of its subclasses in this function, for the profiler. */
        {"torch/optim/optimizer.py", "wrapper", HS_PHASE_OPTIMIZER},
    };
    if (!function || !file)
        return HS_PHASE_NONE;
    const char *dot = strrchr(function, '.');
    for (size_t index = 0; index < HS_COUNT(calls); index++)
        if (hs_ends_with(file, calls[index].file) &&
            strcmp(dot ? dot + 1 : function, calls[index].function) == 0)
            return calls[index].phase;
    return HS_PHASE_NONE;
}

const char *hs_phase_name(enum hs_phase phase)
{
    static const char *const names[] = {
        [HS_PHASE_OPTIMIZER] = "optimizer", [HS_PHASE_FORWARD] = "forward", [HS_PHASE_BACKWARD] = "backward"};
    return names[phase];
}

static struct hs_step_position position_of(const struct hs_stack *stack)
{
    struct hs_step_position position = {0};
    const struct hs_stack_frame *outside_torch = NULL;
    hs_vec_each (frame, &stack->frames) {
        enum hs_phase phase = hs_phase_of_call(frame->function, frame->file);
        position.phase = HS_MAX(position.phase, phase);
        if (hs_is_users_file(frame->file))
            position.frame = frame;
        else if (frame->file && !strstr(frame->file, "/torch/"))
            outside_torch = frame;
    }
    position.frame = position.frame ? position.frame : outside_torch;
    return position;
}

struct hs_step_position hs_step_position(const struct hs_report *report)
{
    struct hs_step_position furthest = {0};
    hs_vec_each (stack, &report->stacks) {
        struct hs_step_position position = position_of(stack);
        if (stack == report->stacks.items || position.phase > furthest.phase)
            furthest = position;
    }
    hs_vec_each (stack, &report->stacks) {
        struct hs_step_position position = position_of(stack);
        if (!stack->has_failed || !position.frame)
            continue;
        /* The autograd engine's threads are not Python's, and run hooks and checkpoints for one that is. */
        if (furthest.phase == HS_PHASE_BACKWARD && (!stack->name || hs_starts_with(stack->name, "Dummy-")))
            position.phase = HS_PHASE_BACKWARD;
        return position;
    }
    return furthest;
}
