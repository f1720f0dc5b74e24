/* The distiller: takes from DWARF what a recipe's roots reach, as a layout. */
#pragma once

#include "base/progress.h"
#include "layout/dwarf/recipe.h"
#include "layout/layout.h"

typedef HS_VEC(int) hs_open_files;

/* Takes `file` over, unless it is -1. */
void hs_open_files_add(hs_open_files *files, int file);
void hs_open_files_deinit(hs_open_files *files);

/*
 * `files` are open ELF files, linked or not; they stay open. Where several define a name, the first is taken.
 * Those without DWARF are passed over, and if none has a root type the error is HS_ERROR_NOT_FOUND.
 * The layout gets `identity`, but for its machine, which the files tell.
 */
struct hs_error *hs_distil(const hs_open_files *files, const struct hs_recipe *recipe,
                           const struct hs_layout_identity *identity, const struct hs_progress *progress,
                           struct hs_layout **layout);

/* "x86_64" for EM_X86_64. */
const char *hs_machine_name(unsigned machine);
