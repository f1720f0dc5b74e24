#include "fuzz/support/subject.h"

#include <sys/mman.h>
#include <unistd.h>

#include "analysis/heap.h"
#include "target/core/core.h"
#include "target/modules.h"

static bool is_hidden(const struct fuzz_subject *subject, hs_addr granule)
{
    return subject->shown.count &&
           !hs_ranges_overlap(&subject->shown, (struct hs_range){granule, granule + 1});
}

static const uint8_t *page_in(void *context, hs_addr granule)
{
    struct fuzz_subject *subject = context;
    const uint8_t *bytes =
        is_hidden(subject, granule) ? NULL : subject->pager(subject->opened->state, granule);
    return bytes && ++subject->pages == subject->lost_page ? NULL : bytes;
}

struct hs_error *fuzz_subject_open(struct fuzz_subject *subject, struct hs_target **target)
{
    HS_TRY(hs_core_open(subject->file.path, &(struct hs_core_options){0}, target));
    subject->opened = *target;
    subject->pages = 0;
    subject->pager = (*target)->memory.pager;
    (*target)->memory.pager = page_in;
    (*target)->memory.pager_context = subject;
    if (subject->shown.count)
        (*target)->memory.promised = &subject->shown;
    return NULL;
}

/* The walks from the roots, without the scans that read every page of the heap. False if there is no torch.
 */
static bool walk_with_torch(struct hs_target *target)
{
    struct hs_python *python = NULL;
    struct hs_torch *torch = NULL;
    fuzz_require_success(hs_python_open(target, NULL, &python));
    fuzz_require_success(hs_torch_open(target, python, NULL, &torch));
    bool has_torch = torch;
    if (has_torch) {
        struct hs_graph graph;
        struct hs_numpy *numpy = NULL;
        fuzz_require_success(hs_graph_init(&graph));
        fuzz_require_success(hs_numpy_open(target, python, &graph, &numpy));
        fuzz_require_success(hs_torch_begin(torch, &graph));
        fuzz_require_success(hs_python_begin(python, &graph));
        fuzz_require_success(hs_graph_expand(&graph, NULL));
        hs_numpy_destroy(numpy);
        hs_torch_destroy(torch);
        hs_graph_deinit(&graph);
    }
    hs_python_destroy(python);
    return has_torch;
}

static void hide_unread_pages(struct fuzz_subject *subject)
{
    struct hs_target *target = NULL;
    fuzz_require_success(fuzz_subject_open(subject, &target));
    bool has_torch = walk_with_torch(target);
    hs_ranges shown = {0};
    hs_vec_each (range, &target->copied)
        for (hs_addr granule = range->start; has_torch && granule < range->end; granule += HS_GRANULE)
            if (hs_memory_loaded(&target->memory, granule) || hs_module_at(target, granule))
                hs_ranges_append(&shown, (struct hs_range){granule, granule + HS_GRANULE});
    subject->shown = shown;
    hs_target_destroy(target);
}

void fuzz_subject_init(struct fuzz_subject *subject, const char *path)
{
    *subject = (struct fuzz_subject){.file = fuzz_file_unpack(path)};
    size_t size = (size_t)lseek(subject->file.file, 0, SEEK_END);
    subject->bytes = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, subject->file.file, 0);
    FUZZ_REQUIRE(subject->bytes != MAP_FAILED);
    fuzz_require_success(hs_elf_core_init(&subject->core, (struct hs_span){subject->bytes, size}, path));
    hide_unread_pages(subject);
}

void fuzz_subject_deinit(struct fuzz_subject *subject)
{
    munmap(subject->bytes, subject->core.image.size);
    close(subject->file.file);
    hs_elf_core_deinit(&subject->core);
    hs_vec_deinit(&subject->shown);
}
