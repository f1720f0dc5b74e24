/* What the fuzz targets share: assertions that stop the run, and what must hold of any report. */
#pragma once

#include "analysis/report.h"
#include "base/error.h"
#include "base/text.h"
#include "target/target.h"

int LLVMFuzzerInitialize(int *count, char ***arguments);
int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

_Noreturn void fuzz_fail(const char *format, ...) HS_PRINTF(1, 2);
#define FUZZ_REQUIRE(condition) \
    ((condition) ? (void)0 : fuzz_fail("%s:%d: %s", __FILE__, __LINE__, #condition))

void fuzz_require_success(struct hs_error *error);
/* Takes the error, if there is one, and checks that it can be printed. */
bool fuzz_is_refused(struct hs_error *error);
/* Valid UTF-8, with no control character but the newline. */
void fuzz_require_inert(const char *string);
void fuzz_require_ordered(const hs_mappings *mappings);
/* Its rows add up to its totals, and no figure is negative. */
void fuzz_require_sound(const struct hs_report *report);
/* Renders it in every format, and checks that the text is inert and the JSON valid. */
void fuzz_render(const struct hs_report *report, size_t top, size_t width);

/* A file in memory, with a path. */
struct fuzz_file {
    int file;
    char path[32];
};

struct fuzz_file fuzz_file_create(const void *bytes, size_t size);
/* What the file at `path` unpacks to, in memory. */
struct fuzz_file fuzz_file_unpack(const char *path);
