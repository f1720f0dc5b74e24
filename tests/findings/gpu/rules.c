#include "analysis/gpu/gpu_memory.h"
#include "analysis/gpu/message.h"
#include "findings/made_up.h"

#define DEVICE MIB(8000)

static struct hs_gpu gpu;
static struct hs_gpu_holding holding;
static struct hs_cuda_figures figures;
static struct hs_gpu_failure failure;
static struct hs_gpu_memory memory;

/* A job whose one holder has `bytes` of that part of the device. */
static struct hs_report *running(int part, int64_t bytes)
{
    struct hs_report *report = made_up((struct hs_variable){.role = HS_ROLE_SEQUENCE});
    figures = (struct hs_cuda_figures){0};
    holding = (struct hs_gpu_holding){.holder = made_up_holder(report), .storages = 1};
    gpu = (struct hs_gpu){.device = "cuda:0",
                          .total_bytes = DEVICE,
                          .allocator = &figures,
                          .holdings = {&holding, 1},
                          .has_expandable_segments = true};
    gpu.parts[part] = bytes;
    if (part < HS_TENSOR_ROLES)
        holding.bytes = holding.roles.of[part] = bytes;
    memory = (struct hs_gpu_memory){.gpus = {&gpu, 1}};
    report->gpu_memory = &memory;
    return report;
}

/* The same, which has failed on a request with 100 MiB free. */
static struct hs_report *failed(int part, int64_t bytes, int64_t requested)
{
    struct hs_report *report = running(part, bytes);
    failure = (struct hs_gpu_failure){.gpu = &gpu,
                                      .is_instant = true,
                                      .requested = requested,
                                      .free_bytes = MIB(100),
                                      .total_bytes = DEVICE,
                                      .allowed = HS_UNKNOWN};
    memory.failure = &failure;
    report->process.trigger = "It ran out of memory.";
    return report;
}

HS_TEST(gpu_rules, the_part_that_fills_the_device_is_the_verdict)
{
    static const struct {
        int part;
        const char *kind, *words;
    } cases[] = {
        {HS_TENSOR_ACTIVATIONS, "gpu-activations", "Cut the batch to 1/2"},
        {HS_TENSOR_OPTIMIZER, "gpu-model-state", "less state"},
        {HS_TENSOR_PARAMETERS, "gpu-model-state", "bfloat16"},
        {HS_TENSOR_OTHER, "gpu-large-tensors", SUSPECT},
        {HS_GPU_CACHED, "gpu-fragmented", "expandable_segments:True"},
        {HS_GPU_PRIVATE_CACHED, "gpu-fragmented", "one pool"},
        {HS_GPU_PENDING, "gpu-pending-frees", "record_stream"},
        {HS_GPU_CONTEXT, "gpu-other-library", "JAX"},
        {HS_GPU_NO_TENSOR, "gpu-other-library", "hold no tensor"},
        {HS_GPU_UNATTRIBUTED, "gpu-other-process", "does not say which"},
    };
    for (size_t index = 0; index < HS_COUNT(cases); index++) {
        struct hs_report *report = failed(cases[index].part, MIB(7000), MIB(500));
        assert_accused(report, cases[index].kind, cases[index].words);
        ck_assert_uint_eq(report->findings.count, 1);
        ck_assert((strstr(report->findings.items->message, "not fragmentation") == NULL) ==
                  (strcmp(cases[index].kind, "gpu-fragmented") == 0));
    }
}

HS_TEST(gpu_rules, a_small_cache_is_not_fragmentation_though_the_request_would_fit_in_it)
{
    struct hs_report *report = failed(HS_TENSOR_ACTIVATIONS, MIB(7000), MIB(200));
    gpu.parts[HS_GPU_CACHED] = MIB(400);
    assert_accused(report, "gpu-activations", "not fragmentation: only 400 MiB");
}

HS_TEST(gpu_rules, what_an_exception_has_freed_is_not_fragmentation)
{
    struct hs_report *report = failed(HS_TENSOR_ACTIVATIONS, MIB(3000), MIB(500));
    gpu.parts[HS_GPU_CACHED] = MIB(4500);
    failure.is_instant = false;
    failure.allocated = MIB(7450);
    failure.reserved = MIB(7500);
    assert_accused(report, "gpu-activations", "not fragmentation: only 50 MiB");
}

HS_TEST(gpu_rules, a_request_larger_than_the_device_outranks_all_else)
{
    assert_accused(failed(HS_GPU_PENDING, MIB(7000), MIB(9000)), "gpu-huge-request", "more than all");
    assert_accused(failed(HS_TENSOR_PARAMETERS, MIB(2000), MIB(7000)), "gpu-huge-request", "out of the");
}

HS_TEST(gpu_rules, others_are_not_blamed_for_a_limit_that_the_job_set)
{
    struct hs_report *report = failed(HS_TENSOR_ACTIVATIONS, MIB(900), MIB(200));
    gpu.parts[HS_GPU_UNATTRIBUTED] = MIB(5000);
    failure.allowed = MIB(1000);
    failure.reserved = MIB(900);
    failure.free_bytes = MIB(2000);
    assert_accused(report, "gpu-activations", "(90%)");
    ck_assert_ptr_nonnull(strstr(failure.summary, "set_per_process_memory_fraction"));
}

HS_TEST(gpu_rules, a_long_list_is_results_unless_the_step_made_it)
{
    struct hs_report *report = failed(HS_TENSOR_OTHER, MIB(7000), MIB(500));
    made_up_holder(report)->length = holding.storages = 100;
    assert_accused(report, "gpu-results-kept", "100 tensors");
    holding.is_temporary = true;
    assert_accused(report, "gpu-activations", "intermediate results");
}

HS_TEST(gpu_rules, a_running_job_is_fragmented_only_by_nearly_empty_segments)
{
    struct hs_report *report = running(HS_GPU_CACHED, MIB(6000));
    assert_no_rule_applies(report);
    gpu.nearly_empty_bytes = holding.stranded = MIB(2000);
    assert_excused(report, "gpu-fragmented", "next step");
    figures.retries = 1;
    assert_accused(report, "gpu-fragmented", SUSPECT);
}

HS_TEST(gpu_rules, a_pinned_cache_of_one_size_is_excused)
{
    struct hs_report *report = running(HS_GPU_CACHED, 0);
    struct hs_pinned_memory pinned = {.reserved = MIB(768), .cached_by_size[28] = MIB(768)};
    memory.pinned = &pinned;
    assert_excused(report, "pinned-cache", "one or two sizes");
    pinned.cached_by_size[26] = pinned.cached_by_size[27] = pinned.cached_by_size[28] = MIB(256);
    assert_accused(report, "pinned-cache", "768 MiB");
}

HS_TEST(gpu_rules, the_room_left_counts_the_context_and_what_a_step_takes_of_the_cache)
{
    running(HS_GPU_CACHED, MIB(3000));
    gpu.free_bytes = MIB(1000);
    figures = (struct hs_cuda_figures){.allocated = MIB(2000), .peak_allocated = MIB(4500)};
    ck_assert_int_eq(hs_gpu_room(&gpu), MIB(4000));
    gpu.peak_rises = true;
    ck_assert_int_eq(hs_gpu_room(&gpu), MIB(1500));
}

HS_TEST(gpu_rules, each_wording_of_the_message_gives_the_same_figures)
{
    static const char *const texts[] = {
        "CUDA out of memory. Tried to allocate 1.50 GiB (GPU 3; 8.00 GiB total capacity; 6.00 GiB already "
        "allocated; 512.00 MiB free; 7.00 GiB allowed; 6.25 GiB reserved in total by PyTorch)",
        "HIP out of memory. Tried to allocate 1.50 GiB. GPU 3 has a total capacty of 8.00 GiB of which "
        "512.00 "
        "MiB is free. Process 7 has 1.00 GiB memory in use. 7.00 GiB allowed; Of the allocated memory 6.12 "
        "GiB is "
        "allocated by PyTorch, with 122.88 MiB allocated in private pools (e.g., CUDA Graphs), and 133.12 "
        "MiB is "
        "reserved by PyTorch but unallocated.",
    };
    struct hs_oom_message message;
    for (size_t index = 0; index < HS_COUNT(texts); index++) {
        ck_assert(hs_oom_message_parse(texts[index], &message));
        ck_assert(message.device == 3 && message.requested == MIB(1536) && message.total == MIB(8192));
        ck_assert(message.free == MIB(512) && message.allowed == MIB(7168));
        ck_assert(llabs(message.allocated - MIB(6144)) < 2 && llabs(message.reserved - MIB(6400)) < 2);
    }
    ck_assert(hs_oom_message_parse("RuntimeError: CUDA error: out of memory", &message));
    ck_assert(message.requested == HS_UNKNOWN && message.device == HS_UNKNOWN);
    ck_assert(!hs_oom_message_parse("MemoryError", &message));
}
