#include "target/memory.h"

#include "base/alloc.h"

#define BRANCHES (HS_ADDRESS_LIMIT >> 32)

bool hs_memory_init(struct hs_memory *memory, hs_pager *pager, void *pager_context)
{
    *memory = (struct hs_memory){
        .lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP, .pager = pager, .pager_context = pager_context};
    memory->branches = hs_alloc(BRANCHES, sizeof(*memory->branches));
    return memory->branches;
}

void hs_memory_clear(struct hs_memory *memory)
{
    for (size_t index = 0; memory->branches && index < BRANCHES; index++) {
        struct hs_memory_branch *branch = memory->branches[index];
        if (!branch)
            continue;
        for (size_t leaf = 0; leaf < HS_MEMORY_FANOUT; leaf++)
            hs_free(branch->leaves[leaf]);
        hs_free(branch);
        memory->branches[index] = NULL;
    }
}

void hs_memory_deinit(struct hs_memory *memory)
{
    hs_memory_clear(memory);
    hs_free(memory->branches);
    memory->branches = NULL;
}

static struct hs_memory_leaf *find_leaf(const struct hs_memory *memory, hs_addr address)
{
    const struct hs_memory_branch *branch = memory->branches[address >> 32];
    return branch ? branch->leaves[(address >> 22) % HS_MEMORY_FANOUT] : NULL;
}

static struct hs_memory_leaf *make_leaf(struct hs_memory *memory, hs_addr address)
{
    struct hs_memory_branch *_Atomic *branch = &memory->branches[address >> 32];
    if (!*branch)
        *branch = hs_alloc(1, sizeof(struct hs_memory_branch));
    if (!*branch)
        return NULL;
    struct hs_memory_leaf *_Atomic *leaf = &(*branch)->leaves[(address >> 22) % HS_MEMORY_FANOUT];
    if (!*leaf)
        *leaf = hs_alloc(1, sizeof(struct hs_memory_leaf));
    return *leaf;
}

static size_t index_in_leaf(hs_addr address)
{
    return address / HS_GRANULE % HS_MEMORY_FANOUT;
}

static void set_granule(struct hs_memory_leaf *leaf, hs_addr address, const uint8_t *bytes)
{
    size_t index = index_in_leaf(address);
    atomic_store_explicit(&leaf->granules[index], bytes, memory_order_release);
    if (!bytes)
        leaf->missing[index / 64] |= UINT64_C(1) << index % 64;
}

bool hs_memory_place(struct hs_memory *memory, struct hs_range range, const uint8_t *bytes)
{
    if (range.end > HS_ADDRESS_LIMIT || range.start % HS_GRANULE || range.end % HS_GRANULE)
        return false;
    pthread_mutex_lock(&memory->lock);
    hs_addr address = range.start;
    for (struct hs_memory_leaf *leaf; address < range.end && (leaf = make_leaf(memory, address));
         address += HS_GRANULE)
        set_granule(leaf, address, bytes ? bytes + (address - range.start) : NULL);
    pthread_mutex_unlock(&memory->lock);
    return address >= range.end;
}

static bool is_known_missing(const struct hs_memory *memory, hs_addr address)
{
    const struct hs_memory_leaf *leaf = find_leaf(memory, address);
    size_t index = index_in_leaf(address);
    return leaf && leaf->missing[index / 64] >> index % 64 & 1;
}

static const uint8_t *ask_pager(struct hs_memory *memory, hs_addr address)
{
    if (is_known_missing(memory, address))
        return NULL;
    const uint8_t *granule = memory->pager(memory->pager_context, hs_align_down(address, HS_GRANULE));
    bool is_lost = !granule && memory->promised &&
                   hs_ranges_overlap(memory->promised, (struct hs_range){address, address + 1});
    memory->lost_bytes += is_lost ? HS_GRANULE : 0;
    /* Any other miss makes no leaf: wild pointers must not grow the table. */
    struct hs_memory_leaf *leaf =
        granule || is_lost ? make_leaf(memory, address) : find_leaf(memory, address);
    if (leaf)
        set_granule(leaf, address, granule);
    return granule ? granule + address % HS_GRANULE : NULL;
}

const uint8_t *hs_memory_page_in(struct hs_memory *memory, hs_addr address)
{
    /* Walkers ask about null pointers all the time, and must not queue for the lock to do so. */
    if (address < HS_GRANULE || address >= HS_ADDRESS_LIMIT || !memory->pager ||
        is_known_missing(memory, address))
        return NULL;
    pthread_mutex_lock(&memory->lock);
    /* Another thread may have paged it in meanwhile. */
    const uint8_t *bytes = hs_memory_loaded(memory, address);
    bytes = bytes ? bytes : ask_pager(memory, address);
    pthread_mutex_unlock(&memory->lock);
    return bytes;
}

uint64_t hs_cursor_page_in(struct hs_cursor *cursor, hs_addr address)
{
    uint64_t word = 0;
    if (hs_read_u64(cursor->memory, address, &word))
        return word;
    if (!cursor->has_fault)
        *cursor = (struct hs_cursor){cursor->memory, .has_fault = true, .fault = address};
    return 0;
}

bool hs_memory_copy(struct hs_memory *memory, hs_addr address, void *out, size_t size)
{
    for (uint8_t *next = out; size;) {
        const uint8_t *bytes = hs_memory_at(memory, address);
        if (!bytes)
            return false;
        size_t length = HS_MIN(size, HS_GRANULE - address % HS_GRANULE);
        memcpy(next, bytes, length);
        next += length;
        address += length;
        size -= length;
    }
    return true;
}

bool hs_read_string(struct hs_memory *memory, hs_addr address, char *out, size_t capacity)
{
    size_t length = 0;
    while (length + 1 < capacity) {
        const uint8_t *bytes = hs_memory_at(memory, address + length);
        if (!bytes) {
            out[length] = '\0';
            return false;
        }
        size_t part = HS_MIN(capacity - 1 - length, HS_GRANULE - (address + length) % HS_GRANULE);
        if (memccpy(out + length, bytes, '\0', part))
            return true;
        length += part;
    }
    out[length] = '\0';
    return true;
}
