/*
 * Rules on a job that needs more than its GPU has. At most one of them accuses: the one whose part is the
 * largest, and only if no waste or leak that an earlier rule found is larger.
 */
#include <inttypes.h>

#include "analysis/layers/phase.h"
#include "findings/gpu/shortage.h"
#include "findings/savings.h"

/* Besides its activations a step needs room for their gradients, and for the allocator's gaps. */
#define HEADROOM 1.25
/* A call under no_grad saves nothing, though an old graph may keep a little. */
#define SAVED_SHARE_IN_TRAINING 0.1
/* A layer is named if it has this share of the activations. */
#define LEADING_SHARE 0.5
enum {
    MOST_MODELS_NAMED = 3,
    LARGEST_DIVISOR = 1024,
};

enum need {
    NOTHING,
    REQUEST,
    ACTIVATIONS,
    MODEL_STATE,
    OTHER_TENSORS,
    NEEDS
};

struct needs {
    struct hs_shortage shortage;
    struct hs_step_position position;
    int64_t bytes[NEEDS];
    int64_t temporaries;
};

/* Whether its plain tensors are results of the step: the running call has them, or they head a graph. */
static bool has_results(const struct hs_gpu_holding *holding)
{
    return holding->is_temporary || holding->roles.of[HS_TENSOR_ACTIVATIONS];
}

static void measure(const struct hs_judge *judge, struct needs *needs)
{
    const struct hs_gpu *gpu = needs->shortage.gpu;
    int64_t *bytes = needs->bytes;
    bytes[REQUEST] = needs->shortage.requested;
    bytes[ACTIVATIONS] = hs_gpu_part(gpu, HS_TENSOR_ACTIVATIONS);
    bytes[OTHER_TENSORS] = hs_gpu_part(gpu, HS_TENSOR_OTHER);
    for (int role = 0; role < HS_TENSOR_ACTIVATIONS; role++)
        bytes[MODEL_STATE] += hs_gpu_part(gpu, role);
    hs_vec_each (holding, &gpu->holdings) {
        const struct hs_finding *cause = hs_cause_at(judge, holding->holder->path);
        if (!cause || strcmp(cause->kind, "gpu-fragmented") == 0) {
            needs->temporaries += has_results(holding) ? holding->roles.of[HS_TENSOR_OTHER] : 0;
            continue;
        }
        /* What a rule has accused is no need of the step. A stale model's finding counts its optimizer too.
         */
        int64_t plain = holding->roles.of[HS_TENSOR_OTHER];
        int64_t saved = holding->roles.of[HS_TENSOR_ACTIVATIONS];
        bytes[OTHER_TENSORS] -= plain;
        bytes[ACTIVATIONS] -= saved;
        bytes[MODEL_STATE] -=
            (hs_starts_with(cause->kind, "gpu-") ? cause->bytes : holding->bytes) - plain - saved;
    }
    bytes[OTHER_TENSORS] -= needs->temporaries;
    needs->temporaries += needs->position.phase ? needs->shortage.unwound : 0;
    bytes[needs->position.phase == HS_PHASE_OPTIMIZER ? MODEL_STATE : ACTIVATIONS] += needs->temporaries;
}

/* Whether `need` is the one to accuse. */
static bool is_largest(const struct hs_judge *judge, enum need need, struct needs *needs)
{
    *needs = (struct needs){.position = hs_step_position(judge->report)};
    if (!hs_shortage_of(judge->report, &needs->shortage))
        return false;
    if (hs_shortage_is_hopeless(&needs->shortage) && need == REQUEST)
        return true;
    hs_vec_each (finding, &judge->findings) {
        if (hs_is_on_step_memory(finding))
            return false;
        needs->bytes[NOTHING] =
            HS_MAX(needs->bytes[NOTHING], hs_shortage_stake(judge, &needs->shortage, finding));
    }
    measure(judge, needs);
    for (enum need other = NOTHING; other < NEEDS; other++)
        if (needs->bytes[other] > needs->bytes[need])
            return false;
    return (double)needs->bytes[need] >= HS_GPU_NOTABLE_SHARE * (double)needs->shortage.limit;
}

/* Gives the finding that was just made the line that the step had reached. */
static void locate(struct hs_judge *judge, const struct hs_stack_frame *frame)
{
    if (!frame || !judge->findings.count || !judge->accusations)
        return;
    struct hs_arena *arena = &judge->report->arena;
    struct hs_finding *finding = hs_vec_last(&judge->findings);
    finding->location = hs_arena_printf(arena, "%s:%d", hs_base_name(frame->file), frame->line);
    finding->function = *frame->function == '<' ? NULL : hs_arena_printf(arena, "%s()", frame->function);
}

void hs_rule_gpu_huge_request(struct hs_judge *judge)
{
    struct needs needs;
    if (!is_largest(judge, REQUEST, &needs))
        return;
    const struct hs_shortage *shortage = &needs.shortage;
    const struct hs_stack_frame *frame = needs.position.frame;
    HS_AUTO_TEXT struct hs_text line = {0};
    if (frame)
        hs_text_printf(&line, "%s %s:%d",
                       needs.position.phase == HS_PHASE_BACKWARD ? " in the backward pass of" : " at",
                       hs_base_name(frame->file), frame->line);
    hs_accuse(
        judge, NULL, shortage->requested,
        "Check the shapes there: a broadcast, or a matrix of all pairs, grows with the square of a length. "
        "Compute it in chunks; for attention, use F.scaled_dot_product_attention.",
        "One tensor%s would take %s, %s the %s that %s.", hs_text_string(&line),
        hs_bytes_label(shortage->requested).text,
        hs_shortage_is_hopeless(shortage) ? "more than all of" : "out of",
        hs_bytes_label(shortage->limit).text,
        shortage->failure->allowed > 0 ? "the job allows itself" : "the device has");
    locate(judge, frame);
}

static int device_in_report(const struct hs_report *report, const struct hs_gpu *gpu)
{
    for (size_t index = 0; report->model_memory && index < report->devices.count; index++)
        if (strcmp(report->devices.items[index], gpu->device) == 0)
            return (int)index;
    return -1;
}

/* The innermost layer that has most of the activations, or else the part of a model that has the most. */
static const struct hs_layer *leading_layer(const struct hs_model_memory *memory, int device, int64_t all)
{
    const struct hs_layer *leading = NULL;
    const struct hs_layer *largest = NULL;
    hs_vec_each (layer, &memory->folded) {
        int64_t bytes = layer->total[device].of[HS_TENSOR_ACTIVATIONS];
        if (layer->parent == HS_NO_LAYER)
            continue;
        if ((double)bytes >= LEADING_SHARE * (double)all)
            leading = layer;
        if (bytes > (largest ? largest->total[device].of[HS_TENSOR_ACTIVATIONS] : 0))
            largest = layer;
    }
    return leading ? leading : largest;
}

/* What the whole forward pass would save, if each repeated block saves as much as those that have run. */
static int64_t whole_activations(const struct hs_model_memory *memory)
{
    const struct hs_repeated_blocks *blocks = &memory->step.blocks;
    hs_vec_each (layer, &memory->folded)
        if (blocks->path && strcmp(layer->path, blocks->path) == 0)
            return memory->step.activations - blocks->activations + blocks->largest * layer->count;
    return 0;
}

static void append_smaller_batch(const struct needs *needs, int64_t whole, struct hs_text *fix)
{
    const struct hs_shortage *shortage = &needs->shortage;
    int64_t room = needs->bytes[ACTIVATIONS] + shortage->requested - shortage->missing;
    double wanted = HEADROOM * (double)(HS_MAX(whole + needs->temporaries, needs->bytes[ACTIVATIONS]) +
                                        shortage->requested);
    int divisor = 2;
    while (divisor < LARGEST_DIVISOR && wanted / divisor > (double)room)
        divisor *= 2;
    hs_text_printf(fix, "Cut the batch to 1/%d or less", divisor);
}

void hs_rule_gpu_activations(struct hs_judge *judge)
{
    struct needs needs;
    if (!is_largest(judge, ACTIVATIONS, &needs))
        return;
    const struct hs_gpu *gpu = needs.shortage.gpu;
    const struct hs_model_memory *memory = judge->report->model_memory;
    int device = device_in_report(judge->report, gpu);
    int64_t saved = hs_gpu_part(gpu, HS_TENSOR_ACTIVATIONS);
    bool is_training = (double)saved > SAVED_SHARE_IN_TRAINING * (double)needs.bytes[ACTIVATIONS];
    bool has_step = device >= 0 && is_training && memory->step.device == (uint32_t)device;
    const struct hs_layer *layer = has_step ? leading_layer(memory, device, saved) : NULL;
    int64_t whole = has_step ? whole_activations(memory) : 0;

    HS_AUTO_TEXT struct hs_text detail = {0};
    if (layer)
        hs_text_printf(&detail, ", %s of it in %s",
                       hs_bytes_label(layer->total[device].of[HS_TENSOR_ACTIVATIONS]).text, layer->path);
    if (needs.position.phase == HS_PHASE_FORWARD && whole > needs.bytes[ACTIVATIONS])
        hs_text_printf(&detail, ". The whole forward pass would need about %s", hs_bytes_label(whole).text);
    HS_AUTO_TEXT struct hs_text fix = {0};
    append_smaller_batch(&needs, whole, &fix);
    hs_text_append(&fix, is_training ? ", and accumulate gradients" : ", or shorten the inputs");
    if (has_step && memory->step.blocks.path &&
        hs_saving_by_checkpoint(&memory->step) > needs.shortage.missing)
        hs_text_printf(&fix, "; or run each of %s under torch.utils.checkpoint", memory->step.blocks.path);
    hs_text_append(&fix, is_training && needs.position.phase != HS_PHASE_BACKWARD
                             ? ". If this is evaluation, run it under torch.no_grad()."
                             : ".");
    hs_accuse(judge, NULL, needs.bytes[ACTIVATIONS], hs_text_string(&fix), "%s take %s of %s%s.",
              is_training ? "One step's activations" : "The intermediate results of one call",
              hs_share_label(needs.bytes[ACTIVATIONS], needs.shortage.limit).text, gpu->device,
              hs_text_string(&detail));
    locate(judge, needs.position.frame);
}

/* Gives the largest model. */
static const struct hs_holder *append_models(const struct hs_gpu *gpu, struct hs_text *text)
{
    const struct hs_gpu_holding *models[MOST_MODELS_NAMED] = {0};
    size_t count = 0;
    hs_vec_each (holding, &gpu->holdings)
        if (count < MOST_MODELS_NAMED &&
            holding->roles.of[HS_TENSOR_PARAMETERS] > hs_gpu_part(gpu, HS_TENSOR_PARAMETERS) / 10)
            models[count++] = holding;
    for (size_t index = 0; count > 1 && index < count; index++)
        hs_text_printf(text, "%s %s (%s)%s", index ? "," : " The parameters are those of",
                       models[index]->holder->path,
                       hs_bytes_label(models[index]->roles.of[HS_TENSOR_PARAMETERS]).text,
                       index + 1 == count ? ": delete any that is no longer needed." : "");
    return count ? models[0]->holder : NULL;
}

static const char *fix_for_state(const struct needs *needs)
{
    const struct hs_gpu *gpu = needs->shortage.gpu;
    const struct hs_step_position *position = &needs->position;
    int64_t parameters = hs_gpu_part(gpu, HS_TENSOR_PARAMETERS);
    /* With two moments for every gradient the state is complete, and only the step's own copies are not. */
    if (position->phase == HS_PHASE_OPTIMIZER &&
        hs_gpu_part(gpu, HS_TENSOR_OPTIMIZER) >= 2 * hs_gpu_part(gpu, HS_TENSOR_GRADIENTS))
        return "Pass fused=True or foreach=False to the optimizer: its default step copies all the "
               "parameters "
               "at once. Or use one with less state (SGD, Adafactor, an 8-bit one).";
    if (position->phase == HS_PHASE_OPTIMIZER || hs_gpu_part(gpu, HS_TENSOR_OPTIMIZER))
        return "Use an optimizer with less state (SGD, Adafactor, an 8-bit one), train fewer parameters "
               "(LoRA), "
               "or shard the model over several GPUs (FSDP).";
    if (position->phase == HS_PHASE_BACKWARD || hs_gpu_part(gpu, HS_TENSOR_GRADIENTS) > parameters / 2)
        return "Train fewer parameters (freeze layers, or LoRA), keep them in bfloat16, or shard the model "
               "over "
               "several GPUs (FSDP).";
    return "Load the weights in bfloat16 or quantised, or split the model over several GPUs.";
}

void hs_rule_gpu_model_state(struct hs_judge *judge)
{
    struct needs needs;
    if (!is_largest(judge, MODEL_STATE, &needs))
        return;
    const struct hs_gpu *gpu = needs.shortage.gpu;
    HS_AUTO_TEXT struct hs_text detail = {0};
    int64_t all = 0;
    for (int role = 0; role < HS_TENSOR_ACTIVATIONS; role++) {
        if (hs_gpu_part(gpu, role) > needs.shortage.limit / 100)
            hs_text_printf(&detail, "%s %s of %s", detail.count ? "," : ":",
                           hs_bytes_label(hs_gpu_part(gpu, role)).text, hs_gpu_part_title(role));
        all += hs_gpu_part(gpu, role);
    }
    hs_text_append(&detail, ". None of that shrinks with the batch.");
    const struct hs_holder *model = append_models(gpu, &detail);
    hs_accuse(judge, model, needs.bytes[MODEL_STATE], fix_for_state(&needs),
              "The model's own state takes %s of %s%s", hs_share_label(all, needs.shortage.limit).text,
              gpu->device, hs_text_string(&detail));
}

void hs_rule_gpu_large_tensors(struct hs_judge *judge)
{
    struct needs needs;
    if (!is_largest(judge, OTHER_TENSORS, &needs))
        return;
    const struct hs_gpu_holding *largest = NULL;
    hs_vec_each (holding, &needs.shortage.gpu->holdings)
        if (!has_results(holding) &&
            holding->roles.of[HS_TENSOR_OTHER] > (largest ? largest->roles.of[HS_TENSOR_OTHER] : 0))
            largest = holding;
    if (largest)
        hs_accuse(
            judge, largest->holder, needs.bytes[OTHER_TENSORS],
            "Delete each when it has been used, or keep it on the CPU and move one batch at a time.",
            "Tensors that are neither a model's state nor activations take %s of %s, and %s has %s of that.",
            hs_share_label(needs.bytes[OTHER_TENSORS], needs.shortage.limit).text, needs.shortage.gpu->device,
            largest->holder->path, hs_bytes_label(largest->roles.of[HS_TENSOR_OTHER]).text);
}
