#include "torch/torch.h"

#include "layout/store.h"
#include "target/modules.h"
#include "target/rtti.h"
#include "torch/aliases.h"
#include "torch/check.h"
#include "torch/describe.h"
#include "torch/heap_scan.h"
#include "torch/nodes.h"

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

/* A cursor that was given out, with what it owns. A clone uses only its cursor. */
struct handle {
    struct hs_torch torch;
    struct hs_torch_library library;
    struct hs_text version;
    struct hs_layout *layout;
    struct hs_torch_cache cache;
    struct hs_torch_walk walk;
    struct hs_torch_memo memo;
};

static bool find_python_types(struct hs_torch_library *library, struct hs_python *python)
{
    library->tensor_type = hs_python_global(python, "torch._C", "TensorBase");
    if (!library->tensor_type)
        library->tensor_type = hs_python_global(python, "torch._C", "_TensorBase");
    library->storage_type = hs_python_global(python, "torch._C", "StorageBase");
    library->function_type = hs_python_global(python, "torch._C", "_FunctionBase");
    library->type_size = hs_accessor_named(hs_python_layout(python), "PyTypeObject", "tp_basicsize");
    library->type_call = hs_accessor_named(hs_python_layout(python), "PyTypeObject", "tp_call");
    return library->tensor_type && library->storage_type && library->function_type;
}

/* Each library that makes storages may have its own copy of their vtable. */
static void find_storage_vtables(struct hs_torch_library *library, struct hs_target *target,
                                 const struct hs_module *core)
{
    const struct hs_module *modules[HS_MOST_STORAGE_VTABLES] = {
        core, hs_module_named(target, "libtorch_cpu.so"), hs_module_named(target, "libtorch_python.so"),
        hs_module_named(target, "libtorch_cuda.so")};
    size_t count = 0;
    for (size_t index = 0; index < HS_COUNT(modules); index++) {
        hs_addr symbol = modules[index] ? hs_module_symbol(target, modules[index], storage_vtable_symbol) : 0;
        if (symbol)
            library->storage_vtables[count++] = hs_rtti_vtable_of_symbol(symbol);
    }
}

static void clear_cache(struct hs_torch_cache *cache)
{
    hs_ref_maps_deinit(&cache->maps);
    hs_map_deinit(&cache->classes);
    hs_arena_deinit(&cache->arena);
    *cache =
        (struct hs_torch_cache){.maps.lock = PTHREAD_MUTEX_INITIALIZER, .lock = PTHREAD_MUTEX_INITIALIZER};
}

/* "2.3.1+cu121" is release 2.3.1. */
static size_t release_length(const char *version)
{
    return strcspn(version, "+");
}

static struct hs_error *use_layout(struct handle *handle, const struct hs_layout *layout)
{
    struct hs_torch_library *library = &handle->library;
    clear_cache(&handle->cache);
    memset(handle->torch.recent, 0, sizeof(handle->torch.recent));
    library->layout = layout;
    const char *version = hs_layout_identity(layout)->version;
    size_t length = release_length(version);
    library->is_layout_exact =
        length == release_length(library->version) && !strncmp(version, library->version, length);
    return hs_torch_fields_init(&library->fields, layout);
}

static struct hs_error *check_candidate(void *context, const struct hs_layout *layout)
{
    struct handle *handle = context;
    HS_TRY(use_layout(handle, layout));
    HS_TRY(hs_torch_check_layout(&handle->torch));
    if (!handle->library.is_layout_exact)
        hs_torch_sample_heap(&handle->torch);
    return hs_torch_judge_samples(&handle->torch);
}

static struct hs_error *find_layout(struct handle *handle, const struct hs_module *core,
                                    const struct hs_progress *progress)
{
    struct hs_torch *torch = &handle->torch;
    hs_addr string = hs_python_global(torch->python, "torch.version", "__version__");
    bool has_version = hs_python_append_str(torch->python, string, LONGEST_VERSION, &handle->version);
    handle->library.version = has_version ? hs_text_string(&handle->version) : "unknown";
    HS_AUTO_TEXT struct hs_text version = {0};
    hs_text_append_bytes(&version, handle->library.version, release_length(handle->library.version));
    const struct hs_module *bindings = hs_module_named(torch->target, "libtorch_python.so");
    struct hs_layout_request request = {
        .package = "torch",
        .version = has_version ? hs_text_string(&version) : NULL,
        .abi = hs_module_symbol(torch->target, core, new_abi_symbol) ? "cxx11" : "precxx11",
        .module = bindings ? bindings : core,
        .object_header_size = hs_python_header_size(torch->python),
        .check = check_candidate,
        .context = handle,
    };
    HS_TRY(hs_layout_find(torch->target, &request, progress, &handle->layout));
    return use_layout(handle, handle->layout);
}

static struct hs_error *prepare(struct handle *handle, const struct hs_module *core,
                                const struct hs_progress *progress)
{
    struct hs_torch_library *library = &handle->library;
    struct hs_target *target = handle->torch.target;
    library->undefined_tensor = hs_module_symbol(target, core, undefined_tensor_symbol);
    if (!library->undefined_tensor)
        return hs_error_remedy(
            hs_error_new(HS_ERROR_NOT_FOUND, "the symbols of torch's libc10 cannot be read"),
            "Open a core where the job's own files are, or save one with `heapscope dump`.");
    if (!library->type_call.is_present)
        return hs_error_new(HS_ERROR_CORRUPT, "the layout of CPython lacks PyTypeObject");
    library->allocators = hs_allocators_of(target);
    find_storage_vtables(library, target, core);
    return find_layout(handle, core, progress);
}

struct hs_error *hs_torch_open(struct hs_target *target, struct hs_python *python,
                               const struct hs_progress *progress, struct hs_torch **torch)
{
    *torch = NULL;
    const struct hs_module *core = find_core_module(target);
    if (!core)
        return NULL;
    struct hs_torch_library library = {0};
    if (!find_python_types(&library, python)) {
        hs_warn(&target->warnings,
                "torch's libraries are loaded, but its import has not finished or has been "
                "undone. No tensors are counted.");
        return NULL;
    }
    struct handle *handle = hs_alloc(1, sizeof(*handle));
    if (!handle)
        return hs_error_no_memory();
    handle->library = library;
    handle->torch = (struct hs_torch){.cursor.memory = &target->memory,
                                      .target = target,
                                      .python = python,
                                      .library = &handle->library,
                                      .fields = &handle->library.fields,
                                      .cache = &handle->cache,
                                      .memo = &handle->memo,
                                      .walk = &handle->walk};
    struct hs_error *error = prepare(handle, core, progress);
    if (error)
        hs_torch_destroy(&handle->torch);
    else
        *torch = &handle->torch;
    return error;
}

struct hs_torch *hs_torch_clone(const struct hs_torch *torch, struct hs_python *python)
{
    struct handle *handle = hs_alloc(1, sizeof(*handle));
    if (!handle)
        return NULL;
    handle->torch = hs_torch_new_cursor(torch, python);
    return &handle->torch;
}

void hs_torch_destroy(struct hs_torch *torch)
{
    struct handle *handle = (struct handle *)torch;
    if (!handle)
        return;
    hs_vec_deinit(&torch->worklist);
    hs_vec_deinit(&handle->memo.autograd);
    hs_vec_deinit(&handle->memo.positions);
    hs_map_deinit(&handle->walk.function_types);
    hs_map_deinit(&handle->walk.controls);
    hs_map_deinit(&handle->walk.seen);
    hs_vec_deinit(&handle->walk.buffers);
    hs_vec_deinit(&handle->walk.large_data);
    clear_cache(&handle->cache);
    hs_vec_deinit(&handle->version);
    hs_layout_destroy(handle->layout);
    hs_free(handle);
}

const char *hs_torch_version(const struct hs_torch *torch)
{
    return torch->library->version;
}

const struct hs_layout *hs_torch_layout(const struct hs_torch *torch)
{
    return torch->library->layout;
}

struct hs_error *hs_torch_finish(struct hs_torch *torch, const struct hs_block_list *blocks,
                                 const hs_ranges *pools, const struct hs_progress *progress)
{
    HS_TRY(hs_torch_scan_heap(torch, blocks, pools, progress));
    struct hs_error *misfit = hs_torch_judge_samples(torch);
    if (!misfit) {
        hs_torch_settle_payloads(torch);
        return NULL;
    }
    struct hs_error *error = hs_error_new(
        HS_ERROR_UNSUPPORTED, "the layout of torch %s does not fit this torch, %s: %s",
        hs_layout_identity(torch->library->layout)->version, torch->library->version, misfit->message);
    hs_error_destroy(misfit);
    return hs_error_remedy(error,
                           "Make one with `heapscope layouts build PYTHON`, giving the job's own Python.");
}
