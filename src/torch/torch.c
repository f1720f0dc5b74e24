#include "layout/store.h"
#include "target/modules.h"
#include "target/rtti.h"
#include "torch/state.h"

enum {
    LONGEST_VERSION = 64
};

static const char undefined_tensor_symbol[] = "_ZN3c1019UndefinedTensorImpl10_singletonE";
static const char storage_vtable_symbol[] = "_ZTVN3c1011StorageImplE";
/* c10::Device::str() returns a std::string, so its name tells the ABI. */
static const char new_abi_symbol[] = "_ZNK3c106Device3strB5cxx11Ev";

/* libc10, or the program itself where torch is linked into it. */
static const struct hs_module *find_core_module(struct hs_target *target)
{
    const struct hs_module *library = hs_module_named(target, "libc10.so");
    hs_vec_each (module, &target->modules)
        if (!library && module->is_executable && hs_module_symbol(target, module, undefined_tensor_symbol))
            library = module;
    return library;
}

static bool find_python_types(struct hs_torch *torch)
{
    torch->tensor_type = hs_python_global(torch->python, "torch._C", "TensorBase");
    if (!torch->tensor_type)
        torch->tensor_type = hs_python_global(torch->python, "torch._C", "_TensorBase");
    torch->storage_type = hs_python_global(torch->python, "torch._C", "StorageBase");
    torch->function_type = hs_python_global(torch->python, "torch._C", "_FunctionBase");
    return torch->tensor_type && torch->storage_type && torch->function_type;
}

static struct hs_error *find_cpython_fields(struct hs_torch *torch)
{
    const struct hs_layout *layout = hs_python_layout(torch->python);
    const struct hs_shape *type = hs_layout_shape(layout, "PyTypeObject");
    bool found = hs_shape_number(hs_layout_shape(layout, "PyObject"), "ob_type", &torch->cpython.type) &&
                 hs_shape_number(type, "tp_name", &torch->cpython.name) &&
                 hs_shape_number(type, "tp_basicsize", &torch->cpython.size) &&
                 hs_shape_number(type, "tp_call", &torch->cpython.call);
    return found ? NULL : hs_error_new(HS_ERROR_CORRUPT, "the layout of CPython lacks PyTypeObject");
}

/* Each library that makes storages may have its own copy of their vtable. */
static void find_storage_vtables(struct hs_torch *torch, const struct hs_module *core)
{
    const struct hs_module *modules[HS_MOST_STORAGE_VTABLES] = {
        core, hs_module_named(torch->target, "libtorch_cpu.so"),
        hs_module_named(torch->target, "libtorch_python.so"),
        hs_module_named(torch->target, "libtorch_cuda.so")};
    size_t count = 0;
    for (size_t index = 0; index < HS_COUNT(modules); index++) {
        hs_addr symbol =
            modules[index] ? hs_module_symbol(torch->target, modules[index], storage_vtable_symbol) : 0;
        if (symbol)
            torch->storage_vtables[count++] = hs_rtti_vtable_of_symbol(symbol);
    }
}

static bool uses_glibc_malloc(struct hs_target *target)
{
    hs_vec_each (module, &target->modules) {
        const char *name = hs_base_name(module->path);
        bool may_replace = module->is_executable || strstr(name, "alloc") || strstr(name, "san.so");
        if (may_replace && hs_module_symbol(target, module, "malloc"))
            return false;
    }
    return hs_module_named(target, "libc.so.6") || hs_module_named(target, "libc-2.");
}

static void forget_layout(struct hs_torch *torch)
{
    hs_plans_deinit(&torch->plans);
    hs_map_deinit(&torch->classes);
    hs_map_deinit(&torch->static_classes);
    torch->plans = (struct hs_plans){.names = &torch->arena};
    torch->classes = torch->static_classes = (struct hs_map){0};
    memset(torch->fits, 0, sizeof(torch->fits));
}

/* "2.3.1+cu121" is release 2.3.1. */
static size_t release_length(const char *version)
{
    return strcspn(version, "+");
}

static struct hs_error *use_layout(struct hs_torch *torch, const struct hs_layout *layout)
{
    forget_layout(torch);
    torch->layout = layout;
    const char *version = hs_layout_identity(layout)->version;
    size_t length = release_length(version);
    torch->is_layout_exact =
        length == release_length(torch->version) && !strncmp(version, torch->version, length);
    return hs_torch_fields_init(&torch->fields, layout);
}

static struct hs_error *check_candidate(void *context, const struct hs_layout *layout)
{
    HS_TRY(use_layout(context, layout));
    return hs_torch_check_layout(context);
}

static struct hs_error *find_layout(struct hs_torch *torch, const struct hs_module *core,
                                    const struct hs_progress *progress)
{
    HS_AUTO_TEXT struct hs_text version = {0};
    hs_addr string = hs_python_global(torch->python, "torch.version", "__version__");
    bool has_version = string && hs_python_append_str(torch->python, string, LONGEST_VERSION, &version);
    torch->version = has_version ? hs_arena_string(&torch->arena, hs_text_string(&version)) : "unknown";
    hs_text_truncate(&version, release_length(hs_text_string(&version)));
    const struct hs_module *bindings = hs_module_named(torch->target, "libtorch_python.so");
    struct hs_layout_request request = {
        .package = "torch",
        .version = has_version ? hs_text_string(&version) : NULL,
        .abi = hs_module_symbol(torch->target, core, new_abi_symbol) ? "cxx11" : "precxx11",
        .module = bindings ? bindings : core,
        .check = check_candidate,
        .context = torch,
    };
    HS_TRY(hs_layout_find(torch->target, &request, progress, &torch->own_layout));
    return use_layout(torch, torch->own_layout);
}

static struct hs_error *prepare(struct hs_torch *torch, const struct hs_module *core,
                                const struct hs_progress *progress)
{
    torch->undefined_tensor = hs_module_symbol(torch->target, core, undefined_tensor_symbol);
    if (!torch->undefined_tensor)
        return hs_error_remedy(
            hs_error_new(HS_ERROR_NOT_FOUND, "the symbols of torch's libc10 cannot be read"),
            "Open a core where the job's own files are, or save one with `heapscope dump`.");
    torch->has_chunk_headers = uses_glibc_malloc(torch->target);
    find_storage_vtables(torch, core);
    HS_TRY(find_cpython_fields(torch));
    return find_layout(torch, core, progress);
}

struct hs_error *hs_torch_open(struct hs_target *target, struct hs_python *python,
                               const struct hs_progress *progress, struct hs_torch **torch)
{
    *torch = NULL;
    const struct hs_module *core = find_core_module(target);
    if (!core)
        return NULL;
    struct hs_torch opening = {.target = target, .memory = &target->memory, .python = python};
    if (!find_python_types(&opening)) {
        hs_warn(&target->warnings,
                "torch's libraries are loaded, but its import has not finished or has been "
                "undone. No tensors are counted.");
        return NULL;
    }
    struct hs_torch *opened = hs_alloc(1, sizeof(*opened));
    if (!opened)
        return hs_error_no_memory();
    *opened = opening;
    struct hs_error *error = prepare(opened, core, progress);
    if (error)
        hs_torch_destroy(opened);
    else
        *torch = opened;
    return error;
}

void hs_torch_destroy(struct hs_torch *torch)
{
    if (!torch)
        return;
    forget_layout(torch);
    hs_map_deinit(&torch->function_types);
    hs_map_deinit(&torch->controls);
    hs_map_deinit(&torch->parts_seen);
    hs_vec_deinit(&torch->early_runs);
    hs_vec_deinit(&torch->parts);
    hs_vec_deinit(&torch->claims);
    hs_vec_deinit(&torch->large_data);
    hs_arena_deinit(&torch->arena);
    if (torch->own_layout)
        hs_layout_destroy(torch->own_layout);
    hs_free(torch);
}

const char *hs_torch_version(const struct hs_torch *torch)
{
    return torch->version;
}

const struct hs_layout *hs_torch_layout(const struct hs_torch *torch)
{
    return torch->layout;
}

struct hs_error *hs_torch_begin(struct hs_torch *torch, struct hs_graph *graph)
{
    static const enum hs_kind kinds[] = {HS_KIND_TENSOR, HS_KIND_STORAGE, HS_KIND_AUTOGRAD, HS_KIND_NATIVE};
    torch->graph = graph;
    torch->items_left = hs_target_most_items(torch->target);
    torch->plans.names = &graph->arena;
    for (size_t index = 0; index < HS_COUNT(kinds); index++)
        hs_graph_set_expander(graph, kinds[index], hs_torch_expand, torch);
    hs_torch_claim_python_types(torch);
    return NULL;
}

struct hs_error *hs_torch_finish(struct hs_torch *torch, const struct hs_progress *progress)
{
    HS_TRY(hs_torch_census(torch, progress));
    struct hs_error *misfit = hs_torch_judge_samples(torch);
    if (!misfit) {
        hs_torch_settle_payloads(torch);
        return NULL;
    }
    struct hs_error *error =
        hs_error_new(HS_ERROR_UNSUPPORTED, "the layout of torch %s does not fit this torch, %s: %s",
                     hs_layout_identity(torch->layout)->version, torch->version, misfit->message);
    hs_error_destroy(misfit);
    return hs_error_remedy(error,
                           "Make one with `heapscope layouts build PYTHON`, giving the job's own Python.");
}
