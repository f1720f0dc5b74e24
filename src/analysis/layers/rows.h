/* The rows of the report that list modules, one each. folds.h joins the like ones. */
#pragma once

#include "analysis/layers/charges.h"

/* Which modules are listed, and where. It lives while one report is filled. */
struct hs_layer_rows {
    const struct hs_charges *charges;
    uint32_t first, end;   /* the modules that the report is about */
    uint32_t *row_of;      /* for each module, its row in `layers`, or HS_NO_LAYER */
    const char **patterns; /* for each row, its step with [*] for each index */
    uint32_t *fold_of;     /* for each row, its row in `folded` */
};

/* Fills memory->layers. Set `charges`, `first` and `end` first, and call deinit afterwards. */
bool hs_layer_rows_list(struct hs_layer_rows *rows, const struct hs_places *places,
                        struct hs_model_memory *memory, struct hs_arena *arena);
void hs_layer_rows_deinit(struct hs_layer_rows *rows);

void hs_role_bytes_add(struct hs_role_bytes *sum, const struct hs_role_bytes *more, size_t devices);
/* Over all roles and devices. */
int64_t hs_role_bytes_total(const struct hs_role_bytes *bytes, size_t devices);
