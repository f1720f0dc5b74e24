#include "analysis/layers/backward.h"

/* For each module, the gradients that it and all later modules have yet to get. Backward makes those first.
 */
static int64_t *gradients_to_come(const struct hs_charges *charges, uint32_t device)
{
    size_t count = charges->tree->modules.count;
    int64_t *bytes = hs_alloc(count + 1, sizeof(*bytes));
    for (size_t module = count; bytes && module-- > 0;) {
        const struct hs_role_bytes *own = &hs_charges_of(charges, (uint32_t)module)[device];
        bool is_trained = own->of[HS_TENSOR_OPTIMIZER] > 0;
        bytes[module] =
            bytes[module + 1] +
            (is_trained ? HS_MAX(own->of[HS_TENSOR_PARAMETERS] - own->of[HS_TENSOR_GRADIENTS], 0) : 0);
    }
    return bytes;
}

/*
 * When a node runs, all that was saved before it is still there. So are the gradient that it takes and the
 * one that it gives, which are about as large as the next saved tensor and its own.
 */
int64_t hs_backward_half_batch_saving(const struct hs_charges *charges, const struct hs_activation *saved,
                                      size_t count, uint32_t device)
{
    HS_AUTO_FREE int64_t *to_come = gradients_to_come(charges, device);
    if (!to_come)
        return 0;
    int64_t whole = to_come[0];
    int64_t half = to_come[0];
    int64_t of_batch = 0;
    int64_t of_weights = 0;
    int64_t previous = 0;
    uint32_t module = 0;
    for (const struct hs_activation *next = saved; next < saved + count; next++) {
        if (next->device != device)
            continue;
        int64_t gradient = next->is_float && !next->is_weight_copy ? (int64_t)next->viewed_bytes : 0;
        int64_t fixed = of_weights + to_come[module];
        whole = HS_MAX(whole, fixed + of_batch + previous + gradient);
        half = HS_MAX(half, fixed + (of_batch + previous + gradient) / 2);
        *(next->is_weight_copy ? &of_weights : &of_batch) += (int64_t)next->bytes;
        previous = gradient ? gradient : previous;
        module = next->module == HS_NO_LAYER ? module : HS_MAX(module, next->module);
    }
    int64_t fixed = of_weights + to_come[module];
    return HS_MAX(whole, fixed + of_batch + previous) - HS_MAX(half, fixed + (of_batch + previous) / 2);
}
