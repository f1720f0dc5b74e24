#include "findings/savings.h"

#include <inttypes.h>
#include <string.h>

#include "base/text.h"
#include "base/vec.h"

/* A change that saves less than this share of its device's tensor data is not worth the advice. */
#define LEAST_SHARE 0.05

typedef HS_VEC(struct hs_saving) savings;

static void offer(const struct hs_model_memory *memory, savings *list, struct hs_saving saving)
{
    if (saving.bytes > 0 &&
        (double)saving.bytes >= LEAST_SHARE * (double)hs_role_bytes_sum(&memory->devices[saving.device]))
        hs_vec_push(list, saving);
}

/* Backward recomputes one block at a time, after it has freed the activations that follow the blocks. */
int64_t hs_saving_by_checkpoint(const struct hs_step_memory *step)
{
    const struct hs_repeated_blocks *blocks = &step->blocks;
    int64_t elsewhere = step->activations - blocks->activations;
    return HS_MAX(blocks->activations - blocks->inputs - HS_MAX(blocks->largest - elsewhere, 0), 0);
}

/* As backward frees the activations it makes the gradients, so a step's peak never falls below those. */
static int64_t most_saved_by_activations(const struct hs_model_memory *memory)
{
    const struct hs_step_memory *step = &memory->step;
    int64_t trained = memory->optimizer.device == step->device ? memory->optimizer.parameters : 0;
    return step->activations - HS_MAX(trained - memory->devices[step->device].of[HS_TENSOR_GRADIENTS], 0);
}

static void offer_for_activations(struct hs_report *report, savings *list)
{
    const struct hs_step_memory *step = &report->model_memory->step;
    if (step->is_partial || !step->activations)
        return;
    /* A graph that has leaked may span many steps, and its finding has the cure. */
    hs_vec_each (finding, &report->findings)
        if (hs_starts_with(finding->kind, "graph-"))
            return;
    int64_t most = most_saved_by_activations(report->model_memory);
    offer(report->model_memory, list,
          (struct hs_saving){"smaller-batch", "", "Halve the batch, and accumulate gradients over two.",
                             step->device, step->half_batch_saving});
    if (step->blocks.path)
        offer(
            report->model_memory, list,
            (struct hs_saving){"checkpoint", step->blocks.path,
                               hs_arena_printf(&report->arena,
                                               "Run each of the %" PRId64 " %s under torch.utils.checkpoint.",
                                               step->blocks.count, step->blocks.path),
                               step->device, HS_MIN(hs_saving_by_checkpoint(step), most)});
}

static void offer_for_optimizer(struct hs_report *report, savings *list)
{
    const struct hs_optimizer_memory *optimizer = &report->model_memory->optimizer;
    if (!optimizer->type)
        return;
    offer(
        report->model_memory, list,
        (struct hs_saving){"optimizer-adafactor", "",
                           hs_arena_printf(&report->arena, "Use Adafactor in place of %s.", optimizer->type),
                           optimizer->device, optimizer->state - optimizer->factored});
    offer(report->model_memory, list,
          (struct hs_saving){
              "optimizer-sgd", "",
              hs_arena_printf(&report->arena, "Use SGD with momentum in place of %s.", optimizer->type),
              optimizer->device, optimizer->state - optimizer->parameters});
}

static int by_bytes(const void *left, const void *right)
{
    const struct hs_saving *a = left;
    const struct hs_saving *b = right;
    return a->bytes != b->bytes ? HS_ORDER(b->bytes, a->bytes) : strcmp(a->kind, b->kind);
}

void hs_savings_estimate(struct hs_report *report)
{
    if (!report->model_memory)
        return;
    HS_AUTO_VEC savings list = {0};
    offer_for_activations(report, &list);
    offer_for_optimizer(report, &list);
    hs_vec_sort(&list, by_bytes);
    hs_list_copy(&report->arena, &report->model_memory->savings, &list);
}
