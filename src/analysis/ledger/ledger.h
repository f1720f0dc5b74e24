/* Accounts for every resident byte, and for the memory of the job's other processes. */
#pragma once

#include "analysis/heap.h"

struct hs_accounts;

/*
 * Books every byte. Of the heap it reads only the blocks and payloads, so it can run while the graph is
 * settled. Call hs_ledger_destroy whatever it gives.
 */
struct hs_error *hs_ledger_create(struct hs_heap *heap, const struct hs_progress *progress,
                                  struct hs_report *report, struct hs_accounts **accounts);
/* Fills report->memory and report->children, and adds to its evidence. The holders are complete by now. */
void hs_ledger_publish(struct hs_accounts *accounts);
void hs_ledger_destroy(struct hs_accounts *accounts);
