/*
 * The one reader of a target's bytes, whatever their source.
 *
 * It is a page table from target addresses to bytes here. A source fills it ahead (a snapshot) or on demand,
 * through its pager (a core, gdb, files on disk). Missing bytes are a failed read, never zeros. The table
 * owns no bytes: the source keeps them alive. A granule is this table's unit, not the target's page size.
 *
 * Targets are 64-bit and little-endian, like the host.
 *
 * Any number of threads may read at once. Bytes that the table has are found without a lock, and the pager
 * runs under one. Only hs_memory_clear needs the table to itself.
 */
#pragma once

#include <pthread.h>
#include <stdatomic.h>
#include <string.h>

#include "base/ranges.h"

#define HS_GRANULE UINT64_C(4096)
#define HS_ADDRESS_LIMIT (UINT64_C(1) << 48)

/* The HS_GRANULE bytes at `granule`, or NULL if the source lacks them. It is asked once for each granule. */
typedef const uint8_t *hs_pager(void *context, hs_addr granule);

enum {
    HS_MEMORY_FANOUT = 1024
};

struct hs_memory_leaf {
    const uint8_t *_Atomic granules[HS_MEMORY_FANOUT];
    _Atomic uint64_t missing[HS_MEMORY_FANOUT / 64];
};

struct hs_memory_branch {
    struct hs_memory_leaf *_Atomic leaves[HS_MEMORY_FANOUT];
};

struct hs_memory {
    pthread_mutex_t lock;                       /* recursive, since a pager may read and place bytes too */
    struct hs_memory_branch *_Atomic *branches; /* one for each 4 GiB */
    hs_pager *pager;                            /* or NULL */
    void *pager_context;
    const hs_ranges *promised; /* what the pager should have, or NULL */
    uint64_t lost_bytes;       /* how much of that it failed to give */
};

bool hs_memory_init(struct hs_memory *memory, hs_pager *pager, void *pager_context) HS_MUST_CHECK;
void hs_memory_deinit(struct hs_memory *memory);
/* Puts `bytes` at `range`, whose ends are multiples of HS_GRANULE. NULL bytes mark the range as missing. */
bool hs_memory_place(struct hs_memory *memory, struct hs_range range, const uint8_t *bytes);
/* Forgets all that was placed or paged in. */
void hs_memory_clear(struct hs_memory *memory);

const uint8_t *hs_memory_page_in(struct hs_memory *memory, hs_addr address);
bool hs_memory_copy(struct hs_memory *memory, hs_addr address, void *out, size_t size) HS_MUST_CHECK;

#ifdef HS_FUZZING
/* The fuzzers learn which bytes are worth corrupting from the reads, and can fail any one (tests/fuzz/). */
bool hs_fuzz_admit_read(hs_addr address, size_t size);
#define HS_READ_IS_REFUSED(address, size) (!hs_fuzz_admit_read(address, size))
#define HS_IS_FUZZING true
#else
#define HS_IS_FUZZING false
#define HS_READ_IS_REFUSED(address, size) false
#endif

#define HS_ACQUIRE(entry) atomic_load_explicit(&(entry), memory_order_acquire)

/* The byte at `address`, if the table has it already. Those after it are valid to the end of its granule. */
static inline const uint8_t *hs_memory_loaded(const struct hs_memory *memory, hs_addr address)
{
    const struct hs_memory_branch *branch =
        address < HS_ADDRESS_LIMIT ? HS_ACQUIRE(memory->branches[address >> 32]) : NULL;
    const struct hs_memory_leaf *leaf =
        branch ? HS_ACQUIRE(branch->leaves[(address >> 22) % HS_MEMORY_FANOUT]) : NULL;
    const uint8_t *granule = leaf ? HS_ACQUIRE(leaf->granules[(address >> 12) % HS_MEMORY_FANOUT]) : NULL;
    return granule ? granule + address % HS_GRANULE : NULL;
}

/* The same, asking the pager where the table lacks it. */
static inline const uint8_t *hs_memory_at(struct hs_memory *memory, hs_addr address)
{
    if (HS_READ_IS_REFUSED(address, 1))
        return NULL;
    const uint8_t *bytes = hs_memory_loaded(memory, address);
    return HS_LIKELY(bytes) ? bytes : hs_memory_page_in(memory, address);
}

/* `size` bytes in one piece: in place where possible, else copied to `scratch`. NULL if any is missing. */
static inline const uint8_t *hs_peek(struct hs_memory *memory, hs_addr address, size_t size, void *scratch)
{
    if (HS_READ_IS_REFUSED(address, size))
        return NULL;
    if (HS_LIKELY(size <= HS_GRANULE - address % HS_GRANULE))
        return hs_memory_at(memory, address);
    return hs_memory_copy(memory, address, scratch, size) ? scratch : NULL;
}

HS_MUST_CHECK static inline bool hs_read(struct hs_memory *memory, hs_addr address, void *out, size_t size)
{
    if (HS_READ_IS_REFUSED(address, size))
        return false;
    const uint8_t *bytes = hs_memory_loaded(memory, address);
    if (!HS_LIKELY(bytes && size <= HS_GRANULE - address % HS_GRANULE))
        return hs_memory_copy(memory, address, out, size);
    memcpy(out, bytes, size);
    return true;
}

HS_MUST_CHECK static inline bool hs_read_u64(struct hs_memory *memory, hs_addr address, uint64_t *value)
{
    return hs_read(memory, address, value, sizeof(*value));
}

HS_MUST_CHECK static inline bool hs_read_u32(struct hs_memory *memory, hs_addr address, uint32_t *value)
{
    return hs_read(memory, address, value, sizeof(*value));
}

/* The word at `offset` in bytes that were peeked at. */
static inline uint64_t hs_word(const uint8_t *bytes, size_t offset)
{
    uint64_t word = 0;
    memcpy(&word, bytes + offset, sizeof(word));
    return word;
}

/* A C string, cut to fit `capacity`. It is raw: see hs_text_append_inert. */
bool hs_read_string(struct hs_memory *memory, hs_addr address, char *out, size_t capacity) HS_MUST_CHECK;

/*
 * One thread's reader, for code that reads many fields and then asks once whether all were there. A read that
 * fails gives 0, and the cursor keeps the address of the first. Take a new cursor for each piece of work.
 */
struct hs_cursor {
    struct hs_memory *memory;
    bool has_fault;
    hs_addr fault;
};

/* The part of hs_cursor_word that pages in, or records the fault. */
uint64_t hs_cursor_page_in(struct hs_cursor *cursor, hs_addr address) __attribute__((cold));

static inline uint64_t hs_cursor_word(struct hs_cursor *cursor, hs_addr address)
{
    const uint8_t *bytes = hs_memory_loaded(cursor->memory, address);
    bool is_here = bytes && address % HS_GRANULE <= HS_GRANULE - sizeof(uint64_t);
    return HS_LIKELY(is_here && !HS_IS_FUZZING) ? hs_word(bytes, 0) : hs_cursor_page_in(cursor, address);
}
