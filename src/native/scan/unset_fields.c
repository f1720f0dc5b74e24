#include "native/scan/unset_fields.h"

#include "target/modules.h"

enum {
    WORD = sizeof(hs_addr),
    MOST_WORDS = 64,
    /* Smaller values are tags, and Rust's pointers to empty vectors. */
    LEAST_GARBAGE = 4096,
    FEWEST_WITNESSES = 4,
};

/* In how many instances of a type each word is garbage, and in how many it points into a block. */
struct tally {
    hs_addr type;
    uint32_t garbage[MOST_WORDS], pointers[MOST_WORDS];
};

/* Modules share one type, and each has a state of its own shape. */
static hs_addr type_of(const struct hs_graph *graph, const struct hs_opaque *opaque)
{
    bool is_module = hs_graph_role(graph, opaque->owner) == HS_ROLE_MODULE;
    return is_module ? 0 : hs_graph_type(graph, opaque->owner)->address;
}

/* For a word in no block. It may still end one, or point to the object's own buffer, an object or a global.
 */
static bool is_dangling(const struct hs_pointers *pointers, const struct hs_opaque *opaque, hs_addr word)
{
    return word - opaque->address > opaque->size && hs_graph_find(pointers->graph, word) == HS_NO_NODE &&
           hs_native_blocks_find(pointers->blocks, word - 1) == HS_NO_NATIVE &&
           !hs_module_at(pointers->target, word);
}

static void count_words(struct tally *tally, const struct hs_pointers *pointers,
                        const struct hs_opaque *opaque)
{
    uint8_t scratch[MOST_WORDS * WORD];
    size_t size = HS_MIN((size_t)opaque->size, sizeof(scratch));
    const uint8_t *bytes = hs_peek(&pointers->target->memory, opaque->address, size, scratch);
    for (size_t index = 0; bytes && index < size / WORD; index++) {
        hs_addr word = hs_word(bytes, index * WORD);
        if (word < HS_MIB || word >= HS_ADDRESS_LIMIT)
            tally->garbage[index] += word >= LEAST_GARBAGE;
        else if (hs_native_blocks_find(pointers->blocks, word) != HS_NO_NATIVE)
            tally->pointers[index]++;
        else
            tally->garbage[index] += is_dangling(pointers, opaque, word);
    }
}

/* A word that never points into a block needs no mark, and may be the length of the vector before it. */
static uint64_t unset_words(const struct tally *tally)
{
    uint64_t bits = 0;
    for (size_t index = 0; index < MOST_WORDS; index++)
        if (tally->pointers[index] && tally->garbage[index] >= FEWEST_WITNESSES &&
            tally->garbage[index] > tally->pointers[index])
            bits |= UINT64_C(1) << index;
    return bits;
}

void hs_unset_fields_find(struct hs_unset_fields *fields, const struct hs_pointers *pointers)
{
    HS_AUTO_VEC HS_VEC(struct tally) tallies = {0};
    HS_CLEANUP(hs_map_deinit) struct hs_map numbers = {0};
    hs_vec_each (opaque, &pointers->graph->opaque) {
        hs_addr type = opaque->address % WORD ? 0 : type_of(pointers->graph, opaque);
        uint64_t *number = type ? hs_map_insert(&numbers, type) : NULL;
        if (number && !*number && hs_vec_push(&tallies, (struct tally){.type = type}))
            *number = tallies.count;
        if (number && *number && *number <= tallies.count)
            count_words(&tallies.items[*number - 1], pointers, opaque);
    }
    hs_vec_each (tally, &tallies)
        if (unset_words(tally))
            hs_map_set(&fields->of_type, tally->type, unset_words(tally));
}

uint64_t hs_unset_fields_of(const struct hs_unset_fields *fields, const struct hs_graph *graph,
                            const struct hs_opaque *opaque)
{
    const uint64_t *bits = hs_map_find(&fields->of_type, type_of(graph, opaque));
    return bits ? *bits : 0;
}

void hs_unset_fields_deinit(struct hs_unset_fields *fields)
{
    hs_map_deinit(&fields->of_type);
}
