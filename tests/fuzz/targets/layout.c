/* Layout files, and the code that turns a layout into the walkers' fields and reference maps. */
#include "fuzz/support/checks.h"
#include "layout/file/format.h"
#include "python/fields.h"
#include "torch/fields.h"
#include "torch/refmap.h"

static void resolve(const struct hs_layout *layout)
{
    struct hs_py_fields python;
    struct hs_torch_fields torch;
    fuzz_is_refused(hs_py_fields_resolve(layout, &python));
    fuzz_is_refused(hs_torch_fields_init(&torch, layout));

    HS_CLEANUP(hs_ref_maps_deinit) struct hs_ref_maps maps = {0};
    for (size_t index = 0; index < hs_layout_shape_count(layout); index++) {
        const struct hs_shape *shape = hs_layout_shape_at(layout, index);
        struct hs_field field;
        hs_ref_map_of(&maps, shape);
        if (shape->field_count && hs_shape_field(shape, shape->fields[shape->field_count - 1].name, &field))
            FUZZ_REQUIRE(field.offset <= shape->size);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    HS_AUTO_LAYOUT struct hs_layout *layout = NULL;
    if (fuzz_is_refused(hs_layout_read(bytes, size, "dump", &layout)))
        return 0;
    resolve(layout);

    HS_AUTO_TEXT struct hs_text text = {0};
    HS_AUTO_LAYOUT struct hs_layout *again = NULL;
    hs_layout_write_text(layout, &text);
    fuzz_require_success(hs_layout_read(text.items, text.count, "dump", &again));
    FUZZ_REQUIRE(hs_layout_constant_count(again) == hs_layout_constant_count(layout));
    return 0;
}
