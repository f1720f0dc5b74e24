#include "target/core/decompress.h"

#include <lz4frame.h>
#include <lzma.h>
#include <string.h>
#include <zlib.h>
#include <zstd.h>

#include "base/alloc.h"

enum {
    MOST_HISTORY_BITS = 30, /* the most memory that a stream may ask of its decoder */
    GZIP_WINDOW_BITS = MAX_WBITS + 16,
};

struct format {
    const char *name, *magic;
    bool (*start)(struct hs_decompressor *self);
    const char *(*step)(struct hs_decompressor *self, struct hs_window *in, struct hs_window *out);
};

struct hs_decompressor {
    const struct format *format;
    ZSTD_DCtx *zstd;
    LZ4F_dctx *lz4;
    z_stream gzip;
    lzma_stream xz;
};

static void advance(struct hs_window *window, size_t used)
{
    window->next += used;
    window->left -= used;
}

static bool start_zstd(struct hs_decompressor *self)
{
    self->zstd = ZSTD_createDCtx();
    return self->zstd &&
           !ZSTD_isError(ZSTD_DCtx_setParameter(self->zstd, ZSTD_d_windowLogMax, MOST_HISTORY_BITS));
}

static const char *step_zstd(struct hs_decompressor *self, struct hs_window *in, struct hs_window *out)
{
    ZSTD_inBuffer source = {in->next, in->left, 0};
    ZSTD_outBuffer sink = {out->next, out->left, 0};
    size_t result = ZSTD_decompressStream(self->zstd, &sink, &source);
    advance(in, source.pos);
    advance(out, sink.pos);
    return ZSTD_isError(result) ? ZSTD_getErrorName(result) : NULL;
}

static bool start_lz4(struct hs_decompressor *self)
{
    return !LZ4F_isError(LZ4F_createDecompressionContext(&self->lz4, LZ4F_VERSION));
}

static const char *step_lz4(struct hs_decompressor *self, struct hs_window *in, struct hs_window *out)
{
    size_t taken = in->left;
    size_t given = out->left;
    size_t result = LZ4F_decompress(self->lz4, out->next, &given, in->next, &taken, NULL);
    if (LZ4F_isError(result))
        return LZ4F_getErrorName(result);
    advance(in, taken);
    advance(out, given);
    return NULL;
}

static bool start_gzip(struct hs_decompressor *self)
{
    return inflateInit2(&self->gzip, GZIP_WINDOW_BITS) == Z_OK;
}

static const char *step_gzip(struct hs_decompressor *self, struct hs_window *in, struct hs_window *out)
{
    z_stream *stream = &self->gzip;
    stream->next_in = in->next;
    stream->avail_in = (uInt)in->left;
    stream->next_out = out->next;
    stream->avail_out = (uInt)out->left;
    int result = inflate(stream, Z_NO_FLUSH);
    advance(in, in->left - stream->avail_in);
    advance(out, out->left - stream->avail_out);
    if (result == Z_STREAM_END)
        result = inflateReset(stream);
    if (result == Z_OK || result == Z_BUF_ERROR)
        return NULL;
    return stream->msg ? stream->msg : zError(result);
}

static bool start_xz(struct hs_decompressor *self)
{
    return lzma_stream_decoder(&self->xz, UINT64_C(1) << MOST_HISTORY_BITS, LZMA_CONCATENATED) == LZMA_OK;
}

static const char *step_xz(struct hs_decompressor *self, struct hs_window *in, struct hs_window *out)
{
    lzma_stream *stream = &self->xz;
    stream->next_in = in->next;
    stream->avail_in = in->left;
    stream->next_out = out->next;
    stream->avail_out = out->left;
    lzma_ret result = lzma_code(stream, LZMA_RUN);
    advance(in, in->left - stream->avail_in);
    advance(out, out->left - stream->avail_out);
    if (result == LZMA_OK || result == LZMA_BUF_ERROR)
        return NULL;
    return result == LZMA_MEMLIMIT_ERROR || result == LZMA_MEM_ERROR ? "it needs too much memory"
                                                                     : "the data is damaged";
}

static const char *step_plain(struct hs_decompressor *self, struct hs_window *in, struct hs_window *out)
{
    (void)self;
    size_t size = HS_MIN(in->left, out->left);
    memcpy(out->next, in->next, size);
    advance(in, size);
    advance(out, size);
    return NULL;
}

static const struct format FORMATS[] = {
    {"zstd", "\x28\xb5\x2f\xfd", start_zstd, step_zstd},
    {"zstd", "\x50\x2a\x4d\x18", start_zstd, step_zstd}, /* pzstd opens with a skippable frame */
    {"lz4", "\x04\x22\x4d\x18", start_lz4, step_lz4},
    {"gzip", "\x1f\x8b", start_gzip, step_gzip},
    {"xz", "\xfd\x37\x7a\x58\x5a", start_xz, step_xz},
    {NULL, "", NULL, step_plain},
};

struct hs_error *hs_decompressor_create(const uint8_t *start, size_t size,
                                        struct hs_decompressor **decompressor)
{
    const struct format *format = FORMATS;
    while (size < strlen(format->magic) || memcmp(start, format->magic, strlen(format->magic)) != 0)
        format++;
    struct hs_decompressor *self = hs_alloc(1, sizeof(*self));
    if (!self || (format->start && !format->start(self))) {
        hs_decompressor_destroy(self);
        return hs_error_no_memory();
    }
    self->format = format;
    *decompressor = self;
    return NULL;
}

void hs_decompressor_destroy(struct hs_decompressor *decompressor)
{
    if (!decompressor)
        return;
    /* Each library accepts a decoder that was never started. */
    ZSTD_freeDCtx(decompressor->zstd);
    LZ4F_freeDecompressionContext(decompressor->lz4);
    inflateEnd(&decompressor->gzip);
    lzma_end(&decompressor->xz);
    hs_free(decompressor);
}

const char *hs_decompressor_format(const struct hs_decompressor *decompressor)
{
    return decompressor->format->name;
}

const char *hs_decompressor_step(struct hs_decompressor *decompressor, struct hs_window *in,
                                 struct hs_window *out)
{
    return decompressor->format->step(decompressor, in, out);
}
