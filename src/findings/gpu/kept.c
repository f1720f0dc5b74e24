/* Rules on tensors that fill a GPU although the step that failed does not need them. */
#include "findings/gpu/shortage.h"

/* Fewer items than this are one batch, or one call's outputs. */
#define MANY_ITEMS 8

static bool is_used_by_step(const struct hs_shortage *shortage, const struct hs_gpu_holding *holding)
{
    return shortage->failure->step_depth && holding->frame_depth >= shortage->failure->step_depth;
}

/* A collection of plain tensors that is large enough to matter, and that no rule has accused. */
static bool is_suspect_collection(const struct hs_judge *judge, const struct hs_shortage *shortage,
                                  const struct hs_gpu_holding *holding)
{
    int64_t plain = holding->roles.of[HS_TENSOR_OTHER];
    return holding->holder->length >= MANY_ITEMS && holding->storages >= MANY_ITEMS &&
           !holding->is_temporary && plain > holding->bytes / 2 &&
           hs_shortage_is_explained_by(shortage, plain) && !hs_cause_at(judge, holding->holder->path);
}

static bool is_idle_mapping(const struct hs_judge *judge, const struct hs_shortage *shortage,
                            const struct hs_gpu_holding *holding)
{
    const struct hs_variable *variable = hs_variable_at(judge, holding->holder->path);
    return variable && variable->role == HS_ROLE_MAPPING && shortage->failure->step_depth &&
           !is_used_by_step(shortage, holding);
}

void hs_rule_gpu_results_kept(struct hs_judge *judge)
{
    struct hs_shortage shortage;
    if (!hs_shortage_of(judge->report, &shortage))
        return;
    hs_vec_each (holding, &shortage.gpu->holdings)
        if (is_suspect_collection(judge, &shortage, holding) && !is_idle_mapping(judge, &shortage, holding))
            hs_accuse(judge, holding->holder, holding->bytes,
                      "Keep only what you need of each (argmax, a running sum, .item()), or move it off the "
                      "GPU with .cpu() as you store it.",
                      "%s has gathered %s tensors on %s, which take %s.", holding->holder->path,
                      hs_count_label(holding->storages).text, shortage.gpu->device,
                      hs_share_label(holding->bytes, shortage.limit).text);
}

/* The model that the innermost frames lead to, or NULL. */
static const struct hs_gpu_holding *running_model(const struct hs_gpu *gpu)
{
    const struct hs_gpu_holding *running = NULL;
    hs_vec_each (holding, &gpu->holdings)
        if (holding->all_parameter_bytes && holding->frame_depth > (running ? running->frame_depth : 0))
            running = holding;
    return running;
}

/* The state of the optimizers that the code is no nearer to than it is to `model`. */
static int64_t idle_optimizer_bytes(const struct hs_gpu *gpu, const struct hs_gpu_holding *model)
{
    int64_t bytes = 0;
    hs_vec_each (holding, &gpu->holdings)
        if (holding != model && !holding->all_parameter_bytes && holding->frame_depth == model->frame_depth)
            bytes += holding->roles.of[HS_TENSOR_OPTIMIZER];
    return bytes;
}

/* A teacher, a reference or a moving average is a second copy too, but it has never been trained. */
static void judge_copy(struct hs_judge *judge, const struct hs_shortage *shortage,
                       const struct hs_gpu_holding *copy, const struct hs_gpu_holding *running)
{
    int64_t state = idle_optimizer_bytes(shortage->gpu, copy);
    bool is_trained = state || copy->roles.of[HS_TENSOR_GRADIENTS] || copy->roles.of[HS_TENSOR_OPTIMIZER];
    int64_t bytes = copy->bytes + state;
    if (!hs_shortage_is_explained_by(shortage, bytes))
        return;
    if (is_trained)
        hs_accuse(
            judge, copy->holder, bytes,
            "If it is from an earlier run, fold or trial, delete it and its optimizer before the next "
            "starts, and keep only a state_dict() on the CPU.",
            "%s is another trained model of the same size as %s, which is running. With its gradients and "
            "optimizer state it takes %s of %s.",
            copy->holder->path, running->holder->path, hs_share_label(bytes, shortage->limit).text,
            shortage->gpu->device);
    else
        hs_excuse(
            judge, copy->holder,
            "It is a second model of the same size as %s, but has no gradients or optimizer state, so it "
            "may be a teacher or a moving average.",
            running->holder->path);
}

void hs_rule_gpu_stale_holder(struct hs_judge *judge)
{
    struct hs_shortage shortage;
    if (!hs_shortage_of(judge->report, &shortage))
        return;
    const struct hs_gpu_holding *running = running_model(shortage.gpu);
    hs_vec_each (holding, &shortage.gpu->holdings) {
        if (running && holding->all_parameter_bytes && holding->frame_depth < running->frame_depth &&
            holding->all_parameter_bytes % running->all_parameter_bytes == 0 &&
            !is_used_by_step(&shortage, holding) && !hs_cause_at(judge, holding->holder->path))
            judge_copy(judge, &shortage, holding, running);
        else if (is_suspect_collection(judge, &shortage, holding) &&
                 is_idle_mapping(judge, &shortage, holding))
            hs_accuse(judge, holding->holder, holding->bytes,
                      "Delete it once it has been used, or keep it on the CPU. A checkpoint goes there with "
                      "torch.load(..., map_location=\"cpu\").",
                      "%s keeps %s tensors on %s, which take %s and which the running call does not use.",
                      holding->holder->path, hs_count_label(holding->storages).text, shortage.gpu->device,
                      hs_share_label(holding->bytes, shortage.limit).text);
    }
}
