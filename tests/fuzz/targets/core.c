/* Cores and dumps: their compressions, apport reports, ELF structure, notes, and the binaries inside. */
#include <unistd.h>

#include "analysis/notes.h"
#include "analysis/timeline.h"
#include "fuzz/support/checks.h"
#include "inspection/inspection.h"
#include "target/core/core.h"
#include "target/core/dump_notes.h"
#include "target/core/linux_notes.h"
#include "target/core/recovery.h"
#include "target/modules.h"

enum {
    /* A bomb is refused only after gigabytes, which has a test of its own. */
    MOST_TICKS = 48
};

/* The product maps its file, where the sanitizer cannot see a read past the end. In the input it can. */
static void parse_in_place(struct hs_span image)
{
    HS_CLEANUP(hs_elf_core_deinit) struct hs_elf_core core;
    if (fuzz_is_refused(hs_elf_core_init(&core, image, "input")))
        return;
    struct hs_target *target = NULL;
    fuzz_require_success(hs_target_create(HS_SOURCE_CORE, NULL, NULL, NULL, &target));
    if (hs_dump_notes_present(&core)) {
        fuzz_is_refused(hs_dump_notes_decode(&core, "input", target));
    } else {
        hs_linux_notes_decode(&core, target);
        fuzz_is_refused(hs_recover_binaries(&core, NULL, target));
    }
    hs_target_destroy(target);
}

static void read_binaries(struct hs_target *target)
{
    HS_AUTO_VEC hs_ranges ranges = {0};
    hs_vec_each (module, &target->modules) {
        hs_module_symbol(target, module, "malloc");
        hs_module_data_ranges(target, module, &ranges);
        hs_module_symbol_ranges(target, module, &ranges);
    }
}

static void use(struct hs_target *target)
{
    fuzz_require_ordered(&target->mappings);
    hs_vec_each (warning, &target->warnings)
        fuzz_require_inert(warning->message);
    hs_vec_each (mapping, &target->mappings) {
        uint8_t page[HS_GRANULE];
        if (hs_read(&target->memory, mapping->range.start + 1, page, sizeof(page)))
            FUZZ_REQUIRE(hs_memory_at(&target->memory, mapping->range.start));
        hs_memory_at(&target->memory, mapping->range.end - 1);
    }
    read_binaries(target);

    HS_AUTO_REPORT struct hs_report *report = NULL;
    struct hs_inspector *inspector = NULL;
    fuzz_require_success(hs_inspector_open_target(target, NULL, &inspector));
    if (fuzz_is_refused(hs_inspector_finish_only_look(&inspector, HS_FORMAT_TEXT, &report)))
        report = hs_report_create();
    const struct hs_attachment *timeline = hs_target_attachment(target, HS_NOTE_TIMELINE);
    if (timeline)
        hs_timeline_decode(timeline->bytes, timeline->size, report);
    if (report->timeline.count)
        fuzz_render(report, 0, 0);
}

static bool tick(void *ticks, const char *stage)
{
    (void)stage;
    return ++*(int *)ticks < MOST_TICKS;
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    parse_in_place((struct hs_span){bytes, size});
    int ticks = 0;
    struct hs_core_options options = {.progress = &(struct hs_progress){tick, &ticks}};
    struct fuzz_file input = fuzz_file_create(bytes, size);
    struct hs_target *target = NULL;
    if (!fuzz_is_refused(hs_core_open(input.path, &options, &target)))
        use(target);
    hs_target_destroy(target);
    close(input.file);
    return 0;
}
