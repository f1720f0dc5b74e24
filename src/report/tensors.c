/* A list of tensors as JSON Lines, written row by row because there may be millions. */
#include "analysis/inspect/tensors.h"

#include <jansson.h>

#include "base/vec.h"
#include "report/render.h"

static json_t *integer(int64_t value)
{
    return value == HS_UNKNOWN ? json_null() : json_integer(value);
}

static int append_chunk(const char *bytes, size_t length, void *out)
{
    hs_text_append_bytes(out, bytes, length);
    return 0;
}

struct hs_error *hs_render_tensors(const struct hs_tensor_list *list, struct hs_text *out)
{
    uint64_t failures = hs_alloc_failures();
    hs_vec_each (row, list) {
        json_t *shape = json_array();
        bool is_whole = true;
        hs_vec_each (size, &row->shape)
            is_whole &= json_array_append_new(shape, integer(*size)) == 0;
        json_auto_t *object = json_pack(
            "{sI ss ss ss? so ss ss? sI so so sb ss?}", "address", (json_int_t)row->address, "path",
            row->path, "holder", row->holder, "type", row->type, "shape", shape, "dtype", row->dtype,
            "device", row->device, "bytes", (json_int_t)row->bytes, "storage",
            integer(row->storage ? (int64_t)row->storage : HS_UNKNOWN), "storage_bytes",
            integer(row->storage_bytes), "requires_grad", row->requires_grad, "grad_fn", row->grad_fn);
        if (!is_whole || !object || json_dump_callback(object, append_chunk, out, JSON_COMPACT) != 0)
            return hs_error_no_memory();
        hs_text_append(out, "\n");
    }
    return hs_alloc_failures() == failures ? NULL : hs_error_no_memory();
}
