#include "target/core/unpack.h"

#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/units.h"
#include "target/core/apport.h"
#include "target/core/decompress.h"
#include "target/core/elf_core.h"

#define BUFFER_SIZE HS_MIB
#define HOLE_SIZE (16 * HS_KIB)
#define DISK_RESERVE (64 * HS_MIB)
/* This bounds decompression bombs. Zero pages compress without limit, but no real core is all zeros. */
#define FREE_EXPANSION (2 * HS_GIB)
#define MOST_EXPANSION_RATIO 4096

struct unpacker {
    const char *name, *folder;
    int source, spool;
    uint64_t source_size, read_bytes, written_bytes;
    bool is_apport, at_end;
    struct hs_apport_filter apport;
    struct hs_decompressor *decompressor;
    uint8_t *in, *out;
};

static void unpacker_deinit(struct unpacker *self)
{
    hs_close_at(&self->spool);
    hs_decompressor_destroy(self->decompressor);
    hs_free(self->in);
    hs_free(self->out);
}

static struct hs_error *spool_error(const struct unpacker *self, int errnum)
{
    return hs_error_remedy(hs_error_errno(errnum, "cannot unpack %s into %s", self->name, self->folder),
                           "Set TMPDIR to a folder with room for the unpacked core.");
}

static struct hs_error *open_spool(struct unpacker *self)
{
    self->folder = hs_spool_folder();
    HS_AUTO_FREE char *path = hs_format("%s/heapscope-XXXXXX", self->folder);
    if (!path)
        return hs_error_no_memory();
    self->spool = mkostemp(path, O_CLOEXEC);
    return self->spool < 0 || unlink(path) != 0 ? spool_error(self, errno) : NULL;
}

/* Fills the input buffer to at least its half, unless the input ends first. */
static struct hs_error *refill(struct unpacker *self, struct hs_window *in)
{
    *in = (struct hs_window){self->in, 0};
    while (in->left < BUFFER_SIZE / 2 && !self->at_end) {
        uint8_t *next = self->in + in->left;
        ssize_t length = TEMP_FAILURE_RETRY(read(self->source, next, BUFFER_SIZE - in->left));
        if (length < 0)
            return hs_error_errno(errno, "cannot read %s", self->name);
        self->read_bytes += (uint64_t)length;
        in->left += self->is_apport ? hs_apport_filter(&self->apport, next, (size_t)length) : (size_t)length;
        self->at_end = length == 0 || self->apport.place == HS_APPORT_PAST_CORE;
    }
    return NULL;
}

static struct hs_error *start(struct unpacker *self, struct hs_window *in)
{
    HS_TRY(refill(self, in));
    self->is_apport = hs_apport_recognise(in->next, in->left);
    if (self->is_apport)
        in->left = hs_apport_filter(&self->apport, in->next, in->left);
    if (self->is_apport && !in->left)
        HS_TRY(refill(self, in));
    if (self->is_apport && !in->left)
        return hs_error_remedy(
            hs_error_new(HS_ERROR_UNSUPPORTED, "%s is an apport report with no core in it", self->name),
            "apport keeps a core only when a signal ends the process, not an uncaught exception.");
    return hs_decompressor_create(in->next, in->left, &self->decompressor);
}

static struct hs_error *check_room(const struct unpacker *self)
{
    uint64_t packed = HS_MAX(self->source_size, self->read_bytes);
    if (self->written_bytes > FREE_EXPANSION + packed * MOST_EXPANSION_RATIO)
        return hs_error_remedy(hs_error_new(HS_ERROR_CORRUPT,
                                            "%s expands from %s to more than %s, which no ordinary core does",
                                            self->name, hs_bytes_label((int64_t)packed).text,
                                            hs_bytes_label((int64_t)self->written_bytes).text),
                               "If you trust the file, decompress it yourself and open the result.");
    struct statvfs disk;
    if (fstatvfs(self->spool, &disk) == 0 && disk.f_blocks && disk.f_bavail * disk.f_frsize < DISK_RESERVE)
        return spool_error(self, ENOSPC);
    return NULL;
}

/* Where the run of holes, or of blocks with data, that starts at `offset` ends. */
static size_t end_of_run(const uint8_t *bytes, size_t offset, size_t size, bool holes)
{
    for (; offset < size; offset += HOLE_SIZE) {
        size_t length = HS_MIN(HOLE_SIZE, size - offset);
        bool is_hole = !bytes[offset] && memcmp(bytes + offset, bytes + offset + 1, length - 1) == 0;
        if (is_hole != holes)
            return offset;
    }
    return size;
}

static struct hs_error *write_sparsely(struct unpacker *self, size_t size)
{
    if (self->written_bytes == 0) {
        HS_TRY(hs_elf_core_identify((struct hs_span){self->out, size}, self->name));
        HS_TRY(open_spool(self));
    }
    HS_TRY(check_room(self));
    for (size_t offset = end_of_run(self->out, 0, size, true); offset < size;) {
        size_t end = end_of_run(self->out, offset, size, false);
        ssize_t written = TEMP_FAILURE_RETRY(
            pwrite(self->spool, self->out + offset, end - offset, (off_t)(self->written_bytes + offset)));
        if (written != (ssize_t)(end - offset))
            return spool_error(self, written < 0 ? errno : ENOSPC);
        offset = end_of_run(self->out, end, size, true);
    }
    self->written_bytes += size;
    return NULL;
}

static struct hs_error *copy_to_spool(struct unpacker *self, const struct hs_progress *progress)
{
    struct hs_window in;
    struct hs_window out = {self->out, BUFFER_SIZE};
    HS_TRY(start(self, &in));
    for (bool moved = true; moved;) {
        HS_TRY(hs_progress_tick(progress, "unpacking the core"));
        if (!in.left)
            HS_TRY(refill(self, &in));
        size_t before = in.left + out.left;
        const char *fault = hs_decompressor_step(self->decompressor, &in, &out);
        if (fault)
            return hs_error_remedy(hs_error_new(HS_ERROR_CORRUPT, "cannot decompress %s as %s: %s",
                                                self->name, hs_decompressor_format(self->decompressor),
                                                fault),
                                   "Copy it again, or decompress it yourself and open the result.");
        moved = in.left + out.left != before;
        if (!out.left || !moved) {
            HS_TRY(write_sparsely(self, BUFFER_SIZE - out.left));
            out = (struct hs_window){self->out, BUFFER_SIZE};
        }
    }
    return ftruncate(self->spool, (off_t)self->written_bytes) != 0 ? spool_error(self, errno) : NULL;
}

static bool starts_as_elf(int file)
{
    char magic[SELFMAG];
    return pread(file, magic, SELFMAG, 0) == SELFMAG && memcmp(magic, ELFMAG, SELFMAG) == 0;
}

struct hs_error *hs_core_unpack(int file, const char *name, const struct hs_progress *progress,
                                struct hs_span *image)
{
    struct stat status;
    if (fstat(file, &status) != 0)
        return hs_error_errno(errno, "cannot read %s", name);
    if (S_ISDIR(status.st_mode) || isatty(file))
        return hs_error_remedy(hs_error_new(HS_ERROR_UNSUPPORTED, "%s is a %s, not a core", name,
                                            S_ISDIR(status.st_mode) ? "directory" : "terminal"),
                               "Name a core file or a heapscope dump.");
    if (S_ISREG(status.st_mode) && starts_as_elf(file))
        return hs_span_map(image, file, name);

    HS_CLEANUP(unpacker_deinit)
    struct unpacker self = {
        .name = name,
        .source = file,
        .spool = -1,
        .source_size = S_ISREG(status.st_mode) ? (uint64_t)status.st_size : 0,
        .in = hs_alloc(1, BUFFER_SIZE),
        .out = hs_alloc(1, BUFFER_SIZE),
    };
    if (!self.in || !self.out)
        return hs_error_no_memory();
    HS_TRY(copy_to_spool(&self, progress));
    return hs_span_map(image, self.spool, name);
}

bool hs_core_recognise(const char *path)
{
    HS_AUTO_CLOSE int file = -1;
    hs_error_destroy(hs_file_open_regular(path, &file));
    HS_CLEANUP(unpacker_deinit) struct unpacker self = {.name = path, .source = file, .spool = -1};
    self.in = file < 0 ? NULL : hs_alloc(1, BUFFER_SIZE);
    if (!self.in)
        return false;
    uint8_t magic[SELFMAG] = {0};
    struct hs_window in;
    struct hs_window out = {magic, sizeof(magic)};
    struct hs_error *error = start(&self, &in);
    for (size_t before = 0; !error && out.left && in.left + out.left != before;) {
        before = in.left + out.left;
        if (hs_decompressor_step(self.decompressor, &in, &out))
            break;
        if (!in.left && !self.at_end) {
            error = refill(&self, &in);
            before = 0;
        }
    }
    hs_error_destroy(error);
    return self.is_apport || memcmp(magic, ELFMAG, SELFMAG) == 0;
}
