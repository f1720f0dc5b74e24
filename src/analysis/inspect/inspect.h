/* The answers of `show` and `why`. Both need the report's holders, and fill report->inspection. */
#pragma once

#include "analysis/holders/holders.h"

struct hs_error *hs_inspect_path(const struct hs_heap *heap, const struct hs_holders *holders,
                                 const char *path, struct hs_report *report);
struct hs_error *hs_inspect_address(const struct hs_heap *heap, const struct hs_holders *holders,
                                    hs_addr address, struct hs_report *report);
