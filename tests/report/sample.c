#include "report/sample.h"

#include "analysis/gpu/gpu_memory.h"

#include <signal.h>

#define MIB(count) ((int64_t)(count) << 20)
#define LIST(array)            \
    {                          \
        array, HS_COUNT(array) \
    }
#define NONE HS_UNKNOWN
#define ROOT(name)               \
    {                            \
        HS_PATH_ROOT, name, name \
    }
#define DOT(name)                         \
    {                                     \
        HS_PATH_ATTRIBUTE, name, "." name \
    }
#define KEY(name)                       \
    {                                   \
        HS_PATH_KEY, name, "[" name "]" \
    }
#define STEPS(...) .steps = LIST(((struct hs_path_step[]){__VA_ARGS__}))

static const char *devices[] = {"cpu", "cuda:0"};
static const char *owners[] = {"train().optimizer", "train().scheduler", "train().ema"};
static struct hs_subtotal nodes[] = {{"MulBackward0", 200000, MIB(100)}, {"TanhBackward0", 200000, MIB(90)}};
static struct hs_subtotal shapes[] = {{"float32[] cpu", 100000, 400000}};
static struct hs_retained_child parts[] = {
    {"train().losses[0]",
     "Tensor",
     {NULL, 4, 3000, 0},
     STEPS(ROOT("train()"), DOT("losses"), {HS_PATH_INDEX, "0", "[0]"})}};
static struct hs_chain_step steps[] = {{ROOT("train()"), "frame"}, {DOT("losses"), "list"}};
static struct hs_chain chains[] = {{"frame", LIST(steps)}};
static struct hs_contents contents = {
    .tensors = LIST(shapes), .graph_nodes = LIST(nodes), .children = LIST(parts), .kept_by = LIST(chains)};

#define ROW(name, kind, items, about, cpu, gpu, graph, host)                                            \
    .path = (name), .root = "frame", .type = (kind), .length = (items), .capacity = NONE, .tensors = 2, \
    .summary = (about), .usage = {(int64_t[]){(cpu), (gpu)}, (graph), (host), 0}

static struct hs_holder holders[] = {
    {STEPS(ROOT("train()"), DOT("losses")),
     ROW("train().losses", "list", 100000, "MulBackward0, TanhBackward0", 400000, 0, 400000, MIB(302)),
     .location = "train.py:41", .contents = &contents},
    {STEPS(ROOT("__main__"), DOT("probe"), DOT("outputs"), KEY("'a.b'")),
     ROW("__main__.probe.outputs['a.b']", "list", 1000, "float32[1024, 1024]", MIB(4000), 0, 0, MIB(1))},
    {STEPS(ROOT("train()"), DOT("optimizer"), DOT("state")),
     ROW("train().optimizer.state", "dict", 148, "Adam state", 0, MIB(800), 0, 90000)},
    {STEPS(ROOT("train()"), DOT("model")), ROW("train().model", "ResNet", NONE, "", 0, MIB(400), 12, 70000),
     .also_held_by = LIST(owners)},
    {STEPS(ROOT("__main__"), DOT("缓存")), ROW("__main__.缓存", "dict", 3, "", MIB(100), 0, 0, 1000)},
    {STEPS(ROOT("torch"), DOT("nn"), DOT("tiny")), ROW("torch.nn.tiny", "dict", 3, "", 4, 0, 0, 1000)},
};
static struct hs_usage totals = {(int64_t[]){400004 + MIB(4100), MIB(1200)}, 400012, MIB(303) + 162000, 0};

static struct hs_finding findings[] = {
    {"graph-kept", "train().losses",
     "train().losses keeps 100,000 tensors with their autograd graphs (400,000 nodes, 302 MiB).",
     "Store loss.item() or loss.detach() instead.", "train.py:41", "train()", .bytes = MIB(302),
     .grows = true}};
static struct hs_excuse excuses[] = {{"graph-kept", "train().window", "It is bounded, and small."}};
static struct hs_subtotal libraries[] = {{"libdnnl.so", 10, MIB(80)}, {"libz.so", 1, 100}};
static struct hs_resident_part ledger[] = {
    {"python_objects", "Python objects", MIB(412), {0}, {0}},
    {"tensors", "tensors", MIB(4100), {0}, {0}},
    {"malloc_live", "other malloc blocks", MIB(100), LIST(libraries), {0}},
    {"stacks", "stacks", MIB(1), {0}, {0}},
    {"unattributed", "unattributed", MIB(7), {0}, {0}}};
static struct hs_gpu gpus[] = {
    {.device = "cuda:0",
     .total_bytes = MIB(81920),
     .free_bytes = MIB(79920),
     .process_bytes = MIB(2000),
     .tensor_bytes = MIB(1200),
     .parts = {
         [HS_TENSOR_OTHER] = MIB(1200), [HS_GPU_CACHE_AND_CONTEXT] = MIB(800), [HS_GPU_FREE] = MIB(79920)}}};
static struct hs_gpu_memory gpu_memory = {.gpus = LIST(gpus)};
static struct hs_child_row children[] = {
    {4250, 4242, "pt_data_worker", MIB(900), MIB(400), MIB(300), MIB(250)},
    {4251, 4250, "helper", MIB(9), NONE, NONE, NONE}};
static struct hs_stack_frame frames[] = {{"<module>", "train.py", 60}, {"train", "train.py", 41}};
static struct hs_stack stacks[] = {{4242, "MainThread", "MemoryError", LIST(frames), false}};
static struct hs_sample timeline[] = {{0, MIB(4500), MIB(5300), 240000},
                                      {15, MIB(4570), MIB(5300), 320000},
                                      {30, MIB(4620), MIB(5300), 400012}};
static struct hs_holder changes[] = {
    {STEPS(ROOT("train()"), DOT("batch")), ROW("train().batch", "Tensor", NONE, "", MIB(500), 0, 0, 0),
     .per_second = {.tensor_bytes = 1.7e7}},
    {STEPS(ROOT("train()"), DOT("losses")),
     ROW("train().losses", "list", 40000, "", 160000, 0, 160000, MIB(120)),
     .per_second = {5333, 5333, 4.2e6, 1333}, .is_steady = true},
    {STEPS(ROOT("re"), DOT("_cache")), ROW("re._cache", "dict", 1, "", 0, 0, 0, 300)},
};
static struct hs_resident_part part_changes[] = {{"graph", "autograd graphs", MIB(118), {0}, {0}}};
static struct hs_growth growth = {
    30, 3, LIST(changes), LIST(part_changes), MIB(120), .seconds_to_limit = 900};
static const char *warnings[] = {"3 objects could not be read, so host bytes may be too low."};

struct hs_report hs_sample_report(void)
{
    return (struct hs_report){
        .process = {.pid = 4242,
                    .rank = NONE,
                    .source = "attach",
                    .command = "/usr/bin/python train.py",
                    .python = "3.12.7",
                    .python_layout = "shipped",
                    .torch = "2.13.0",
                    .pause_seconds = 0.19,
                    .signal = SIGKILL},
        .devices = LIST(devices),
        .python_objects = 5600000,
        .tensors = 301001,
        .totals = totals,
        .holders = LIST(holders),
        .findings = LIST(findings),
        .excused = LIST(excuses),
        .memory = {MIB(4620), 0, MIB(8192), MIB(5000), MIB(5020), "glibc", LIST(ledger)},
        .gpu_memory = &gpu_memory,
        .children = LIST(children),
        .stacks = LIST(stacks),
        .timeline = LIST(timeline),
        .growth = &growth,
        .warnings = LIST(warnings),
    };
}

struct hs_report hs_sample_named(const char *name)
{
    static const char *names[2];
    static struct hs_holder row;
    static struct hs_finding finding;
    static struct hs_excuse excuse;
    static struct hs_stack_frame frame;
    static struct hs_stack stack;
    names[0] = names[1] = name;
    static struct hs_path_step step;
    step = (struct hs_path_step){HS_PATH_ROOT, name, name};
    row = holders[0];
    row.steps = (struct hs_path){&step, 1};
    row.path = row.type = row.summary = row.location = name;
    row.also_held_by = (hs_string_list)LIST(names);
    finding = (struct hs_finding){"graph-kept", name, name, name, name, name, .bytes = 1};
    frame = (struct hs_stack_frame){name, name, 1};
    stack = (struct hs_stack){1, name, name, {&frame, 1}, false};

    struct hs_report report = hs_sample_report();
    report.process.command = report.process.trigger = name;
    report.holders = (hs_holder_list){&row, 1};
    report.findings.items = &finding;
    excuse = (struct hs_excuse){"graph-kept", name, name};
    report.excused.items = &excuse;
    report.conclusion = (struct hs_conclusion){.message = name, .path = name};
    report.stacks.items = &stack;
    report.devices = report.warnings = (hs_string_list)LIST(names);
    return report;
}
