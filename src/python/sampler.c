#include "python/sampler.h"

#include "base/hash.h"
#include "python/code.h"
#include "python/frame.h"
#include "target/live.h"

enum {
    MOST_THREADS = 1024,
    MOST_DEPTH = 512,
    MOST_CODES = 1 << 16,
    LONGEST_PATH = 1024,
    /* Frames lie close together, so one read of this many bytes serves several. */
    BLOCK_BYTES = 1024,
    BLOCKS = 16,
};

/* A stack whose innermost frame and code are as they were is taken to be unchanged. */
struct thread {
    hs_addr state, frame, code;
    unsigned rank;
};

struct hs_stack_sampler {
    struct hs_python *python;
    hs_call_ranker *rank;
    struct hs_map ranks; /* by the address of a code object */
    hs_addr oldest;      /* the thread state from which the others are reached */
    struct thread threads[MOST_THREADS];
    hs_addr block_addresses[BLOCKS]; /* of those that this sample has read */
    uint8_t blocks[BLOCKS][BLOCK_BYTES];
};

/* A pointer field as it is now, or 0. */
static hs_addr read_pointer(struct hs_stack_sampler *sampler, hs_addr base, struct hs_accessor field)
{
    hs_addr address = base + field.offset;
    hs_addr block = hs_align_down(address, BLOCK_BYTES);
    size_t slot = hs_hash_u64(block) % BLOCKS;
    if (!base || !block || !field.is_present || address % sizeof(hs_addr))
        return 0;
    if (sampler->block_addresses[slot] != block)
        sampler->block_addresses[slot] =
            hs_read_now(sampler->python->target, block, sampler->blocks[slot], BLOCK_BYTES) ? block : 0;
    return sampler->block_addresses[slot] ? hs_word(sampler->blocks[slot], address - block) : 0;
}

static hs_addr code_of(struct hs_stack_sampler *sampler, hs_addr frame)
{
    bool is_borrowed = false;
    return hs_py_slot_object(sampler->python, read_pointer(sampler, frame, sampler->python->at->frame_code),
                             &is_borrowed);
}

/* A code object never changes, so the target's cached pages serve here. */
static unsigned rank_of(struct hs_stack_sampler *sampler, hs_addr code)
{
    const uint64_t *known = hs_map_find(&sampler->ranks, code);
    if (known || !code || sampler->ranks.count >= MOST_CODES)
        return known ? (unsigned)*known : 0;
    struct hs_python python = hs_py_new_cursor(sampler->python);
    HS_AUTO_TEXT struct hs_text function = {0};
    HS_AUTO_TEXT struct hs_text file = {0};
    unsigned rank = 0;
    if (hs_py_is(&python, code, HS_PY_BODY_CODE)) {
        hs_py_append_code_name(&python, code, &function);
        hs_python_append_str(&python, hs_py_get(&python, code, python.at->code_file), LONGEST_PATH, &file);
        rank = sampler->rank(hs_text_string(&function), hs_text_string(&file));
    }
    hs_map_set(&sampler->ranks, code, rank);
    return rank;
}

static unsigned sample_thread(struct hs_stack_sampler *sampler, hs_addr state, struct thread *last)
{
    const struct hs_py_fields *at = sampler->python->at;
    hs_addr frame =
        at->thread_frame.is_present
            ? read_pointer(sampler, state, at->thread_frame)
            : read_pointer(sampler, read_pointer(sampler, state, at->thread_c_frame), at->c_frame_current);
    struct thread now = {state, frame, code_of(sampler, frame), 0};
    if (now.state == last->state && now.frame == last->frame && now.code == last->code)
        return last->rank;
    for (int depth = 0; frame && depth < MOST_DEPTH; depth++) {
        unsigned rank = rank_of(sampler, code_of(sampler, frame));
        now.rank = HS_MAX(now.rank, rank);
        frame = read_pointer(sampler, frame, at->frame_previous);
    }
    *last = now;
    return now.rank;
}

static bool is_thread(struct hs_stack_sampler *sampler, hs_addr state)
{
    const struct hs_python *python = sampler->python;
    return read_pointer(sampler, state, python->at->thread_interpreter) ==
           python->runtime->interpreters.items[0].address;
}

struct hs_stack_sampler *hs_stack_sampler_create(struct hs_python *python, hs_call_ranker *rank)
{
    struct hs_stack_sampler *sampler = hs_alloc(1, sizeof(*sampler));
    if (!sampler)
        return NULL;
    sampler->python = python;
    sampler->rank = rank;
    /* The main thread is the last on the list, and the only one that is sure to stay on it. */
    struct hs_python cursor = hs_py_new_cursor(python);
    hs_addr state = python->runtime->interpreters.count ? python->runtime->interpreters.items[0].threads : 0;
    for (int count = 0; state && count < MOST_THREADS; count++) {
        sampler->oldest = state;
        state = hs_py_get(&cursor, state, python->at->thread_next);
    }
    return sampler;
}

void hs_stack_sampler_destroy(struct hs_stack_sampler *sampler)
{
    if (sampler)
        hs_map_deinit(&sampler->ranks);
    hs_free(sampler);
}

uint32_t hs_stack_sample(struct hs_stack_sampler *sampler)
{
    memset(sampler->block_addresses, 0, sizeof(sampler->block_addresses));
    uint32_t ranks = 0;
    hs_addr state = sampler->oldest;
    for (size_t index = 0; state && index < MOST_THREADS && is_thread(sampler, state); index++) {
        hs_addr newer = read_pointer(sampler, state, sampler->python->at->thread_previous);
        ranks |= UINT32_C(1) << sample_thread(sampler, state, &sampler->threads[index]);
        state = newer;
    }
    return ranks;
}
