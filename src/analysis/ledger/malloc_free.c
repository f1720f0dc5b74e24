/*
 * The malloc-free finding: free memory that small live blocks keep malloc from merging and returning.
 */
#include "analysis/ledger/accounts.h"
#include "base/ranges.h"
#include "base/units.h"

#define LEAST_FREE_BYTES ((int64_t)(48 * HS_MIB))

void hs_find_malloc_free(struct hs_accounts *accounts)
{
    int64_t spare = accounts->books[HS_ACCOUNT_MALLOC_FREE].bytes;
    if (spare < LEAST_FREE_BYTES || spare < 4 * accounts->books[HS_ACCOUNT_TENSORS].bytes)
        return;
    HS_AUTO_FREE char *message =
        hs_format("malloc keeps %s of freed memory between live blocks.", hs_bytes_label(spare).text);
    hs_report_add_finding(accounts->report,
                          (struct hs_finding){.kind = "malloc-free",
                                              .path = "",
                                              .message = message ? message : "",
                                              .fix = "Start the job with MALLOC_MMAP_THRESHOLD_=65536.",
                                              .bytes = spare});
}
