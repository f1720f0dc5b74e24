/*
 * The readers of the CUDA allocator, over damaged dumps of real processes. FUZZ_DUMPS lists those, like PATH.
 * An input is a list of changes to words that the readers read, and its length chooses the dump.
 */
#include "allocator/cuda/history.h"
#include "allocator/cuda/statics.h"
#include "fuzz/support/checks.h"
#include "fuzz/support/sites.h"
#include "target/core/core.h"

enum {
    MOST_CHANGES = 16
};

struct change {
    uint16_t site;
    uint8_t sample, word, kind, other_sample;
    uint16_t argument;
};

struct dump {
    struct hs_target *target;
    struct fuzz_sites reads;
    int64_t reserved; /* of the first device, when all is sound */
};

static HS_VEC(struct dump *) dumps;

static void require_sound(const struct hs_cuda_device *device)
{
    const struct hs_cuda_figures *figures = &device->figures;
    hs_addr end = 0;
    FUZZ_REQUIRE(figures->reserved == figures->allocated + figures->pending_free + figures->cached);
    FUZZ_REQUIRE(device->outcome == HS_CUDA_READ || (!figures->reserved && !device->blocks.count));
    hs_vec_each (segment, &device->segments) {
        FUZZ_REQUIRE(segment->address >= end);
        end = segment->address;
        for (uint32_t index = segment->first_block; index < segment->first_block + segment->block_count;
             index++) {
            FUZZ_REQUIRE(device->blocks.items[index].address == end &&
                         hs_cuda_block_at(device, end) == index);
            end += device->blocks.items[index].size;
        }
        FUZZ_REQUIRE(end == segment->address + segment->size);
    }
}

/* Gives what the first device has reserved, or -1 if it was not read. */
static int64_t read_all(struct hs_target *target, bool with_statics)
{
    HS_CLEANUP(hs_cuda_deinit) struct hs_cuda cuda;
    HS_CLEANUP(hs_cuda_statics_deinit) struct hs_cuda_statics statics = {0};
    hs_cuda_init(&cuda, target);
    if (with_statics)
        hs_cuda_statics_init(&statics, target);
    hs_vec_each (device, &cuda.devices) {
        HS_AUTO_VEC hs_cuda_events events = {0};
        HS_AUTO_VEC hs_cuda_frames frames = {0};
        require_sound(device);
        hs_cuda_read_history(target, device, &events);
        hs_vec_each (event, &events)
            hs_cuda_read_traceback(target, event->traceback, &frames);
    }
    bool is_read = cuda.devices.count && cuda.devices.items->outcome == HS_CUDA_READ;
    return is_read ? cuda.devices.items->figures.reserved : -1;
}

int LLVMFuzzerInitialize(int *count, char ***arguments)
{
    (void)count;
    (void)arguments;
    FUZZ_REQUIRE(getenv("FUZZ_DUMPS"));
    HS_AUTO_FREE char *paths = hs_strdup(getenv("FUZZ_DUMPS"));
    for (char *rest = paths; rest;) {
        struct dump *dump = hs_alloc(1, sizeof(*dump));
        FUZZ_REQUIRE(dump && hs_vec_push(&dumps, dump));
        fuzz_require_success(hs_core_open(strsep(&rest, ":"), &(struct hs_core_options){0}, &dump->target));
        fuzz_reads.recorder = &dump->reads;
        dump->reserved = read_all(dump->target, true);
        fuzz_reads.recorder = NULL;
        FUZZ_REQUIRE(dump->reserved > 0);
    }
    return 0;
}

static uint64_t changed(const struct dump *dump, struct change change, uint64_t old)
{
    const struct fuzz_site *site = &dump->reads.items[change.argument % dump->reads.count];
    uint64_t values[] = {0,
                         UINT64_MAX,
                         old ^ UINT64_C(1) << change.argument % 64,
                         old + (uint64_t)(int16_t)change.argument * 512,
                         old + (uint64_t)(int8_t)change.argument * 8,
                         change.argument,
                         fuzz_site_sample(site, change.other_sample)->address,
                         hs_word_or_zero(dump->target, fuzz_site_sample(site, change.other_sample)->address)};
    return values[change.kind % HS_COUNT(values)];
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    static uint8_t copies[MOST_CHANGES][HS_GRANULE];
    struct {
        struct hs_range granule;
        const uint8_t *bytes;
    } originals[MOST_CHANGES];
    struct dump *dump = dumps.items[size % dumps.count];
    struct hs_memory *memory = &dump->target->memory;
    size_t count = 0;
    for (size_t index = 0; index < HS_MIN(size / sizeof(struct change), MOST_CHANGES); index++) {
        struct change change;
        memcpy(&change, bytes + index * sizeof(change), sizeof(change));
        const struct fuzz_event *read =
            fuzz_site_sample(&dump->reads.items[change.site % dump->reads.count], change.sample);
        hs_addr address =
            hs_align_down(read->address + change.word * HS_WORD % HS_MAX(read->size, 1), HS_WORD);
        hs_addr granule = hs_align_down(address, HS_GRANULE);
        const uint8_t *original = hs_memory_at(memory, granule);
        if (!original)
            continue;
        uint64_t value = changed(dump, change, hs_word(original, address - granule));
        memcpy(copies[count], original, HS_GRANULE);
        memcpy(copies[count] + (address - granule), &value, sizeof(value));
        originals[count].granule = (struct hs_range){granule, granule + HS_GRANULE};
        originals[count].bytes = original;
        FUZZ_REQUIRE(hs_memory_place(memory, originals[count].granule, copies[count]));
        count++;
    }
    /* The search of the library's data takes far longer than the rest, so only some inputs have it. */
    int64_t reserved = read_all(dump->target, size && bytes[size - 1] % 16 == 0);
    /* One changed word cannot fool both the blocks and the counters. */
    FUZZ_REQUIRE(count > 1 || reserved == dump->reserved || reserved < 0);
    while (count--)
        FUZZ_REQUIRE(hs_memory_place(memory, originals[count].granule, originals[count].bytes));
    return 0;
}
