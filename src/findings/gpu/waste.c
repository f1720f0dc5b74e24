/* Rules on GPU memory that holds none of the job's tensors. */
#include <inttypes.h>

#include "findings/gpu/shortage.h"

/*
 * Between two steps a healthy job has most of its memory in the cache, and the next step takes it again. So
 * in a job that runs on, only nearly empty segments count, and they must be this share of the device...
 */
#define FRAGMENTED_SHARE 0.5
/* ...or this one, if the allocator has already found the device full and has had to flush its cache. */
#define FRAGMENTED_SHARE_AFTER_RETRY 0.2
/* A stream that is a step or two behind keeps less than this share waiting. */
#define PENDING_SHARE 0.25
/* A context with the kernels of cuDNN and NCCL loaded takes up to about this much. */
#define LARGEST_CONTEXT HS_MEBIBYTES(1536)
enum {
    MOST_NAMED = 3
};

static void append_neighbours(const struct hs_gpu *gpu, struct hs_text *text)
{
    for (size_t index = 0; index < HS_MIN(gpu->neighbours.count, MOST_NAMED); index++) {
        const struct hs_gpu_neighbour *neighbour = &gpu->neighbours.items[index];
        hs_text_printf(text, "%s pid %" PRId64, index ? "," : ":", neighbour->pid);
        if (neighbour->name)
            hs_text_printf(text, " (%s)", neighbour->name);
        hs_text_printf(text, " has %s", hs_bytes_label(neighbour->bytes).text);
    }
}

/* Memory that others have does not count against a limit that the job has set itself. */
static bool is_device_short(const struct hs_shortage *shortage)
{
    return shortage->failure->allowed == HS_UNKNOWN || shortage->requested > shortage->failure->free_bytes;
}

void hs_rule_gpu_other_process(struct hs_judge *judge)
{
    struct hs_shortage shortage;
    if (!hs_shortage_of(judge->report, &shortage) || !is_device_short(&shortage))
        return;
    const struct hs_gpu *gpu = shortage.gpu;
    int64_t total = shortage.failure->total_bytes;
    int64_t others = hs_gpu_part(gpu, HS_GPU_OTHER_PROCESSES) + hs_gpu_part(gpu, HS_GPU_DRIVER);
    int64_t outside = hs_gpu_part(gpu, HS_GPU_UNATTRIBUTED);
    const char *fix =
        "End the other process (nvidia-smi lists it), or choose a free GPU with "
        "CUDA_VISIBLE_DEVICES. If it is a rank of this job, call torch.cuda.set_device(local_rank) "
        "first, and give torch.load a map_location.";
    HS_AUTO_TEXT struct hs_text list = {0};
    append_neighbours(gpu, &list);
    if (gpu->neighbours.count && hs_shortage_is_explained_by(&shortage, others))
        hs_accuse(judge, NULL, others, fix, "Other processes take %s of %s%s.",
                  hs_share_label(others, total).text, gpu->device, hs_text_string(&list));
    else if (!gpu->unread && HS_MAX(others, outside) > LARGEST_CONTEXT &&
             hs_shortage_is_explained_by(&shortage, HS_MAX(others, outside)))
        hs_accuse(
            judge, NULL, HS_MAX(others, outside), fix,
            "%s of %s is in use outside this job's torch, by %s. The driver does not say which, as is usual "
            "in a container.",
            hs_share_label(HS_MAX(others, outside), total).text, gpu->device,
            others ? "other processes" : "other processes or by other libraries in this one");
}

void hs_rule_gpu_other_library(struct hs_judge *judge)
{
    struct hs_shortage shortage;
    if (!hs_shortage_of(judge->report, &shortage))
        return;
    const struct hs_gpu *gpu = shortage.gpu;
    int64_t context = hs_gpu_part(gpu, HS_GPU_CONTEXT);
    int64_t raw = hs_gpu_part(gpu, HS_GPU_NO_TENSOR) + hs_gpu_part(gpu, HS_GPU_WORKSPACES);
    if (context > LARGEST_CONTEXT && is_device_short(&shortage) &&
        hs_shortage_is_explained_by(&shortage, context))
        hs_accuse(
            judge, NULL, context,
            "JAX and TensorFlow take most of a GPU when they start: set XLA_PYTHON_CLIENT_PREALLOCATE=false "
            "or TF_FORCE_GPU_ALLOW_GROWTH=true. CuPy and ONNX Runtime keep pools of their own.",
            "This process has %s of %s outside torch's allocator, which is more than a CUDA context "
            "takes: another library has it.",
            hs_share_label(context, shortage.failure->total_bytes).text, gpu->device);
    if (hs_shortage_is_explained_by(&shortage, raw))
        hs_accuse(
            judge, NULL, raw,
            hs_gpu_part(gpu, HS_GPU_WORKSPACES) > raw / 2
                ? "cuBLAS has a workspace for each thread and stream: use fewer of those, or smaller "
                  "workspaces (CUBLAS_WORKSPACE_CONFIG=:16:8)."
                : "Look at the extensions that call the allocator directly, and at "
                  "torch.cuda.caching_allocator_alloc. `--format snapshot` shows where each block was made, "
                  "if the job records its history.",
            "Native code has taken %s of %s from torch's allocator, in blocks that hold no tensor.",
            hs_share_label(raw, shortage.limit).text, gpu->device);
}

/* Names the holders whose segments have the most free, and gives the first. */
static const struct hs_holder *append_pins(const struct hs_gpu *gpu, int64_t cached, struct hs_text *text)
{
    const struct hs_gpu_holding *named[MOST_NAMED] = {0};
    for (size_t count = 0; count < MOST_NAMED; count++) {
        hs_vec_each (holding, &gpu->holdings) {
            bool is_named = false;
            for (size_t index = 0; index < count; index++)
                is_named |= named[index] == holding;
            if (!is_named && holding->stranded > (named[count] ? named[count]->stranded : cached / 10))
                named[count] = holding;
        }
        if (!named[count])
            break;
        hs_text_printf(text, " %s (%s) pins %s of it.", named[count]->holder->path,
                       hs_bytes_label(named[count]->bytes).text,
                       hs_bytes_label(HS_MIN(named[count]->stranded, cached)).text);
    }
    return named[0] ? named[0]->holder : NULL;
}

static const char *fix_for_fragments(const struct hs_gpu *gpu)
{
    if (gpu->uses_expandable_segments)
        return "Expandable segments are on already. Each stream has its own: use fewer streams, and make "
               "long-lived tensors before the short-lived ones.";
    if (gpu->has_expandable_segments)
        return "Set PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True. Or call torch.cuda.empty_cache() after "
               "a "
               "large tensor is freed, before long-lived ones are made.";
    return "Set PYTORCH_CUDA_ALLOC_CONF=max_split_size_mb:256. Or call torch.cuda.empty_cache() after a "
           "large "
           "tensor is freed, before long-lived ones are made.";
}

static void judge_fragments_of_failure(struct hs_judge *judge, const struct hs_shortage *shortage)
{
    const struct hs_gpu *gpu = shortage->gpu;
    int64_t private_bytes = hs_gpu_part(gpu, HS_GPU_PRIVATE_CACHED);
    if (hs_shortage_is_hopeless(shortage) || !shortage->requested)
        return;
    if (hs_shortage_is_explained_by(shortage, shortage->cached)) {
        HS_AUTO_TEXT struct hs_text detail = {0};
        const struct hs_holder *holder = append_pins(gpu, shortage->cached, &detail);
        hs_accuse(
            judge, holder, shortage->cached, fix_for_fragments(gpu),
            "%s is fragmented: %s is cached and unused, but in pieces that cannot serve this request or go "
            "back to the driver.%s",
            gpu->device, hs_share_label(shortage->cached, shortage->limit).text, hs_text_string(&detail));
    }
    if (hs_shortage_is_explained_by(shortage, private_bytes))
        hs_accuse(
            judge, NULL, private_bytes,
            "Capture graphs that never run together into one pool (torch.cuda.graph(..., "
            "pool=first.pool())), "
            "and delete those that are no longer replayed.",
            "%s of %s is unused, but kept in the private pools of CUDA graphs or MemPools, where no other "
            "request can have it.",
            hs_share_label(private_bytes, shortage->limit).text, gpu->device);
}

static void judge_fragments(struct hs_judge *judge, const struct hs_gpu *gpu)
{
    int64_t bytes = gpu->nearly_empty_bytes;
    if (!gpu->allocator || gpu->total_bytes <= 0 ||
        (double)bytes < HS_GPU_NOTABLE_SHARE * (double)gpu->total_bytes)
        return;
    HS_AUTO_TEXT struct hs_text seen = {0};
    hs_text_printf(&seen, "%s of %s is cached in nearly empty segments, which cannot go back to the driver.",
                   hs_share_label(bytes, gpu->total_bytes).text, gpu->device);
    const struct hs_holder *holder = append_pins(gpu, bytes, &seen);
    double least = gpu->allocator->retries ? FRAGMENTED_SHARE_AFTER_RETRY : FRAGMENTED_SHARE;
    if ((double)bytes >= least * (double)gpu->total_bytes)
        hs_accuse(judge, holder, bytes, fix_for_fragments(gpu),
                  "%s A request fails if it fits neither these "
                  "pieces nor the %s that is free.",
                  hs_text_string(&seen),
                  gpu->free_bytes == HS_UNKNOWN ? "memory" : hs_bytes_label(gpu->free_bytes).text);
    else
        hs_excuse(judge, holder, "%s The next step may well use it again.", hs_text_string(&seen));
}

void hs_rule_gpu_fragmented(struct hs_judge *judge)
{
    const struct hs_gpu_memory *memory = judge->report->gpu_memory;
    struct hs_shortage shortage;
    if (hs_shortage_of(judge->report, &shortage))
        judge_fragments_of_failure(judge, &shortage);
    else if (memory && !memory->failure)
        hs_vec_each (gpu, &memory->gpus)
            judge_fragments(judge, gpu);
}

void hs_rule_gpu_pending_frees(struct hs_judge *judge)
{
    struct hs_shortage shortage = {0};
    bool has_failed = hs_shortage_of(judge->report, &shortage);
    if (!judge->report->gpu_memory)
        return;
    hs_vec_each (gpu, &judge->report->gpu_memory->gpus) {
        int64_t bytes = hs_gpu_part(gpu, HS_GPU_PENDING);
        bool is_cause =
            has_failed ? gpu == shortage.gpu && hs_shortage_is_explained_by(&shortage, bytes)
                       : gpu->total_bytes > 0 && (double)bytes >= PENDING_SHARE * (double)gpu->total_bytes;
        if (is_cause)
            hs_accuse(
                judge, NULL, bytes,
                "Drop record_stream(), and make the stream that made the tensor wait for the other "
                "(wait_stream) before it is freed. Outside a capture, a synchronize() now and then does too.",
                "%s of %s was freed, but cannot be reused yet: record_stream() keeps a block until the "
                "other stream has caught up, or until the capture of a CUDA graph ends.",
                hs_share_label(bytes, has_failed ? shortage.limit : gpu->total_bytes).text, gpu->device);
    }
}
