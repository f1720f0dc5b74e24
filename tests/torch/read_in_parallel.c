/*
 * read-in-parallel DUMP: walks a dump, and describes every node three times: with the walkers' own cursors,
 * and then with two clones on two threads at once. For each it prints what it read, and a hash of that.
 */
#include <inttypes.h>
#include <stdio.h>

#include "analysis/heap.h"
#include "target/core/core.h"

struct reader {
    const struct hs_graph *graph;
    struct hs_python *python;
    struct hs_torch *torch;
    pthread_t thread;
    uint64_t objects, places, tensors, saved, hash;
};

static void describe(struct reader *reader, hs_node node, struct hs_text *text)
{
    hs_addr address = hs_graph_address(reader->graph, node);
    struct hs_code_place place;
    struct hs_tensor_facts tensor;
    struct hs_autograd_facts autograd;
    if (hs_python_is_object(reader->python, address)) {
        reader->objects++;
        hs_python_append_key(reader->python, address, text);
        hs_text_printf(text, "%" PRId64, hs_python_length(reader->python, address));
    }
    if (hs_python_place(reader->python, node, &place) && place.function) {
        reader->places++;
        hs_text_printf(text, "%s%d", place.function, place.line);
    }
    if (hs_torch_tensor_facts(reader->torch, node, &tensor)) {
        reader->tensors++;
        hs_text_printf(text, "%s%" PRIu64, tensor.dtype, tensor.viewed_bytes);
    }
    if (hs_torch_autograd_facts(reader->torch, node, &autograd))
        reader->saved += autograd.saved_count;
}

static void *read_all(void *context)
{
    struct reader *reader = context;
    HS_AUTO_TEXT struct hs_text text = {0};
    for (hs_node node = 0; node < reader->graph->nodes.count; node++) {
        hs_text_truncate(&text, 0);
        describe(reader, node, &text);
        hs_vec_each (character, &text)
            reader->hash = reader->hash * UINT8_MAX + (uint8_t)*character;
    }
    printf("%" PRIu64 " %" PRIu64 " %" PRIu64 " %" PRIu64 " %" PRIu64 "\n", reader->objects, reader->places,
           reader->tensors, reader->saved, reader->hash);
    return NULL;
}

int main(int count, char **arguments)
{
    struct hs_target *target = NULL;
    struct hs_heap *heap = NULL;
    if (count != 2 || hs_core_open(arguments[1], &(struct hs_core_options){0}, &target) ||
        hs_heap_create(target, HS_HEAP_FOR_QUESTIONS, NULL, &heap) || !heap->torch)
        return EXIT_FAILURE;
    read_all(&(struct reader){.graph = &heap->graph, .python = heap->python, .torch = heap->torch});

    /* The threads then race to page in the same memory. */
    hs_memory_clear(&target->memory);
    struct reader readers[2];
    for (struct reader *reader = readers; reader < readers + HS_COUNT(readers); reader++) {
        *reader = (struct reader){.graph = &heap->graph, .python = hs_python_clone(heap->python)};
        reader->torch = hs_torch_clone(heap->torch, reader->python);
        if (!reader->python || !reader->torch || pthread_create(&reader->thread, NULL, read_all, reader))
            abort();
    }
    for (struct reader *reader = readers; reader < readers + HS_COUNT(readers); reader++) {
        pthread_join(reader->thread, NULL);
        hs_torch_destroy(reader->torch);
        hs_python_destroy(reader->python);
    }
    hs_heap_destroy(heap);
    hs_target_destroy(target);
    return EXIT_SUCCESS;
}
