/* The nameless files that a live process keeps open. They are in no mapping, so its RSS does not show them.
 */
#pragma once

#include "target/target.h"

/* Fills target->open_files. It opens none of them, and needs no pause. */
void hs_open_files_survey(struct hs_target *target);
