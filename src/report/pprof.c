/* A gzipped pprof profile, whose stacks are holder paths. Field numbers are those of pprof's profile.proto.
 */
#define ZLIB_CONST
#include <inttypes.h>
#include <limits.h>
#include <string.h>
#include <zlib.h>

#include "base/map.h"
#include "report/formats.h"

enum profile_field {
    PROFILE_SAMPLE_TYPE = 1,
    PROFILE_SAMPLE = 2,
    PROFILE_MAPPING = 3,
    PROFILE_LOCATION = 4,
    PROFILE_FUNCTION = 5,
    PROFILE_STRING = 6,
    PROFILE_TIME_NANOS = 9,
    PROFILE_COMMENT = 13,
    PROFILE_DEFAULT_SAMPLE_TYPE = 14,
};

enum inner_field {
    VALUE_TYPE_NAME = 1,
    VALUE_TYPE_UNIT = 2,
    SAMPLE_LOCATION = 1,
    SAMPLE_VALUE = 2,
    SAMPLE_LABEL = 3,
    LABEL_KEY = 1,
    LABEL_TEXT = 2,
    MAPPING_ID = 1,
    MAPPING_HAS_FUNCTIONS = 7,
    LOCATION_ID = 1,
    LOCATION_MAPPING = 2,
    LOCATION_LINE = 4,
    LINE_FUNCTION = 1,
    FUNCTION_ID = 1,
    FUNCTION_NAME = 2,
};

enum wire_type {
    WIRE_VARINT = 0,
    WIRE_BYTES = 2
};

enum sample_type {
    TENSOR_BYTES,
    GRAPH_NODES,
    HOST_BYTES,
    NATIVE_BYTES,
    SAMPLE_TYPES
};

static const char *const sample_types[SAMPLE_TYPES][2] = {
    {"tensor_bytes", "bytes"}, {"graph_nodes", "count"}, {"host_bytes", "bytes"}, {"native_bytes", "bytes"}};

#define ONLY_MAPPING 1
#define GZIP_WINDOW_BITS (MAX_WBITS + 16)
#define GZIP_MEMORY_LEVEL 8
#define NANOS_PER_SECOND 1e9

struct profile {
    struct hs_text bytes;
    struct hs_string_map strings; /* to their index plus one */
    struct hs_map frames; /* the strings that have a function and a location, whose ids they are too */
    struct hs_arena arena;
};

typedef HS_VEC(uint64_t) frame_ids;

static void put_varint(struct hs_text *out, uint64_t value)
{
    do {
        uint8_t byte = (value & 0x7f) | (value > 0x7f ? 0x80 : 0);
        hs_text_append_bytes(out, &byte, 1);
        value >>= 7;
    } while (value);
}

static void put_number(struct hs_text *out, unsigned field, uint64_t value)
{
    put_varint(out, field << 3 | WIRE_VARINT);
    put_varint(out, value);
}

/* Writes `message` as a field, and frees it. */
static void put_message(struct hs_text *out, unsigned field, struct hs_text *message)
{
    put_varint(out, field << 3 | WIRE_BYTES);
    put_varint(out, message->count);
    hs_text_append_bytes(out, message->items, message->count);
    hs_text_deinit(message);
}

static uint64_t index_of_bytes(struct profile *profile, const char *bytes, size_t length)
{
    HS_AUTO_TEXT struct hs_text inert = {0};
    hs_text_append_inert(&inert, bytes, length, HS_STRING_MOST);
    uint64_t *place = hs_string_map_find(&profile->strings, hs_text_string(&inert));
    if (place)
        return *place - 1;
    place = hs_string_map_insert(&profile->strings, hs_arena_string(&profile->arena, hs_text_string(&inert)));
    if (!place)
        return 0;
    *place = profile->strings.count;
    put_message(&profile->bytes, PROFILE_STRING, &inert);
    return *place - 1;
}

static uint64_t index_of(struct profile *profile, const char *string)
{
    return index_of_bytes(profile, string, strlen(string));
}

/* A frame is named by the whole path so far: pprof merges frames by name, and many paths end in ".state". */
static uint64_t frame_of(struct profile *profile, const char *path, size_t length)
{
    uint64_t id = index_of_bytes(profile, path, length);
    if (hs_map_find(&profile->frames, id) || !hs_map_set(&profile->frames, id, true))
        return id;
    /* There is no system name: pprof would take it for C++, and strip what stands in brackets. */
    struct hs_text message = {0};
    put_number(&message, FUNCTION_ID, id);
    put_number(&message, FUNCTION_NAME, id);
    put_message(&profile->bytes, PROFILE_FUNCTION, &message);

    struct hs_text line = {0};
    put_number(&line, LINE_FUNCTION, id);
    put_number(&message, LOCATION_ID, id);
    put_number(&message, LOCATION_MAPPING, ONLY_MAPPING);
    put_message(&message, LOCATION_LINE, &line);
    put_message(&profile->bytes, PROFILE_LOCATION, &message);
    return id;
}

static void put_label(struct profile *profile, struct hs_text *sample, const char *key, const char *text)
{
    struct hs_text label = {0};
    put_number(&label, LABEL_KEY, index_of(profile, key));
    put_number(&label, LABEL_TEXT, index_of(profile, text));
    put_message(sample, SAMPLE_LABEL, &label);
}

/* `start` holds the stack and the labels that all the samples of a row share. */
static void put_sample(struct profile *profile, const struct hs_text *start,
                       const int64_t values[SAMPLE_TYPES], const char *device)
{
    if (!values[TENSOR_BYTES] && !values[GRAPH_NODES] && !values[HOST_BYTES])
        return;
    struct hs_text sample = {0};
    hs_text_append_bytes(&sample, start->items, start->count);
    for (size_t type = 0; type < SAMPLE_TYPES; type++)
        put_number(&sample, SAMPLE_VALUE, (uint64_t)values[type]);
    if (device)
        put_label(profile, &sample, "device", device);
    put_message(&profile->bytes, PROFILE_SAMPLE, &sample);
}

static void put_row(struct profile *profile, const struct hs_view *view, const struct hs_holder *row,
                    const char *process)
{
    HS_AUTO_TEXT struct hs_text path = {0};
    HS_AUTO_VEC frame_ids stack = {0};
    hs_vec_each (step, &row->steps) {
        hs_text_append(&path, step->text);
        hs_vec_push(&stack, frame_of(profile, hs_text_string(&path), path.count));
    }
    HS_AUTO_TEXT struct hs_text start = {0};
    while (stack.count)
        put_number(&start, SAMPLE_LOCATION, hs_vec_pop(&stack));
    if (process)
        put_label(profile, &start, "process", process);

    const hs_string_list *devices = &view->report->devices;
    for (size_t device = 0; device < devices->count; device++) {
        int64_t payload[SAMPLE_TYPES] = {[TENSOR_BYTES] = hs_view_amount(view, &row->usage, device)};
        put_sample(profile, &start, payload, devices->items[device]);
    }
    int64_t rest[SAMPLE_TYPES] = {[GRAPH_NODES] = hs_view_amount(view, &row->usage, hs_graph_measure(view)),
                                  [HOST_BYTES] = hs_view_amount(view, &row->usage, hs_host_measure(view)),
                                  [NATIVE_BYTES] = HS_MAX(row->usage.native_bytes, 0)};
    put_sample(profile, &start, rest, NULL);
}

static void put_report(struct profile *profile, const struct hs_view *view, bool is_one_of_many)
{
    const struct hs_report *report = view->report;
    bool has_rank = report->process.rank != HS_UNKNOWN;
    const char *process = NULL;
    if (is_one_of_many)
        process = hs_arena_printf(&profile->arena, "%s %" PRId64, has_rank ? "rank" : "pid",
                                  has_rank ? report->process.rank : report->process.pid);
    if (report->inspection)
        put_row(profile, view, &report->inspection->subject, process);
    else
        hs_vec_each (row, &report->holders)
            put_row(profile, view, row, process);

    if (report->process.missing_bytes)
        put_number(&profile->bytes, PROFILE_COMMENT,
                   index_of(profile, "Partial report: figures may be too low."));
    hs_vec_each (warning, &report->warnings)
        put_number(&profile->bytes, PROFILE_COMMENT, index_of(profile, *warning));
}

static void put_header(struct profile *profile, enum sample_type first_shown, double captured_at)
{
    struct hs_text message = {0};
    index_of(profile, "");
    for (size_t type = 0; type < SAMPLE_TYPES; type++) {
        put_number(&message, VALUE_TYPE_NAME, index_of(profile, sample_types[type][0]));
        put_number(&message, VALUE_TYPE_UNIT, index_of(profile, sample_types[type][1]));
        put_message(&profile->bytes, PROFILE_SAMPLE_TYPE, &message);
    }
    put_number(&profile->bytes, PROFILE_DEFAULT_SAMPLE_TYPE, index_of(profile, sample_types[first_shown][0]));
    if (captured_at > 0 && captured_at < (double)INT64_MAX / NANOS_PER_SECOND)
        put_number(&profile->bytes, PROFILE_TIME_NANOS, (uint64_t)(captured_at * NANOS_PER_SECOND));
    /* Without this, pprof looks for a binary to take names from. */
    put_number(&message, MAPPING_ID, ONLY_MAPPING);
    put_number(&message, MAPPING_HAS_FUNCTIONS, true);
    put_message(&profile->bytes, PROFILE_MAPPING, &message);
}

static struct hs_error *append_gzipped(const struct hs_text *plain, struct hs_text *out)
{
    z_stream stream = {.next_in = (const Bytef *)plain->items, .avail_in = (uInt)plain->count};
    if (plain->count > UINT_MAX || deflateInit2(&stream, Z_DEFAULT_COMPRESSION, Z_DEFLATED, GZIP_WINDOW_BITS,
                                                GZIP_MEMORY_LEVEL, Z_DEFAULT_STRATEGY) != Z_OK)
        return hs_error_no_memory();
    int status = Z_OK;
    while (status == Z_OK) {
        Bytef chunk[16 * HS_KIB];
        stream.next_out = chunk;
        stream.avail_out = sizeof(chunk);
        status = deflate(&stream, Z_FINISH);
        hs_text_append_bytes(out, chunk, sizeof(chunk) - stream.avail_out);
    }
    deflateEnd(&stream);
    return status == Z_STREAM_END ? NULL : hs_error_no_memory();
}

static void profile_deinit(struct profile *profile)
{
    hs_text_deinit(&profile->bytes);
    hs_string_map_deinit(&profile->strings);
    hs_map_deinit(&profile->frames);
    hs_arena_deinit(&profile->arena);
}

struct hs_error *hs_write_pprof(struct hs_subject subject, const struct hs_render_options *options,
                                struct hs_text *out)
{
    HS_CLEANUP(profile_deinit) struct profile profile = {0};
    bool has_tensors = false;
    double captured_at = 0;
    for (size_t index = 0; index < hs_subject_count(subject); index++) {
        const struct hs_report *report = hs_subject_report(subject, index);
        has_tensors |= hs_usage_tensor_bytes(report, &report->totals) != 0;
        captured_at = HS_MAX(captured_at, report->process.captured_at);
    }
    put_header(&profile, has_tensors ? TENSOR_BYTES : HOST_BYTES, captured_at);
    for (size_t index = 0; index < hs_subject_count(subject); index++)
        put_report(&profile, &(struct hs_view){hs_subject_report(subject, index), options},
                   subject.job != NULL);
    return append_gzipped(&profile.bytes, out);
}
