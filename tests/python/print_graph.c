/*
 * print-graph PID [VARIABLE]: walks a process's Python heap, and prints the graph for the tests in this
 * folder, as lines of fields between tabs. With VARIABLE it prints only the threads, and where each frame
 * changes that.
 */
#include <inttypes.h>
#include <stdio.h>

#include "capture/snapshot.h"
#include "graph/roots.h"
#include "native/native.h"
#include "native/numpy.h"

enum {
    LONGEST_NAME = 200,
    DECIMAL = 10,
};

static void spell(struct hs_python *python, hs_edge_label label, struct hs_text *text)
{
    switch (hs_edge_spelling(label)) {
    case HS_EDGE_ATTRIBUTES:
        hs_text_append(text, "<attributes>");
        break;
    case HS_EDGE_CLOSURE:
    case HS_EDGE_ATTRIBUTE:
        hs_text_append(text, hs_edge_spelling(label) == HS_EDGE_CLOSURE ? ".<closure>." : ".");
        hs_python_append_str(python, hs_edge_value(label), LONGEST_NAME, text);
        break;
    case HS_EDGE_FIELD:
        hs_text_printf(text, ".%s", hs_edge_field_name(label));
        break;
    case HS_EDGE_INDEX:
        hs_text_printf(text, "[%" PRIu64 "]", hs_edge_value(label));
        break;
    case HS_EDGE_ITEM:
        hs_text_append(text, "[");
        hs_python_append_key(python, hs_edge_value(label), text);
        hs_text_append(text, "]");
        break;
    case HS_EDGE_MEMBER:
        hs_text_append(text, "<member>");
        break;
    case HS_EDGE_HIDDEN:
        break;
    }
}

static void print_node(struct hs_python *python, struct hs_numpy *numpy, const struct hs_graph *graph,
                       hs_node node)
{
    const struct hs_node_info *info = &graph->nodes.items[node];
    HS_AUTO_TEXT struct hs_text text = {0};
    uint64_t viewed = 0;
    hs_numpy_describe(numpy, node, &text, &viewed);
    printf("node\t%u\t%" PRIu64 "\t%s\t%u\t%" PRId64 "\t%" PRId64 "\t%s\n", node, info->address,
           hs_graph_type(graph, node)->name, info->references, hs_python_length(python, info->address),
           hs_python_capacity(python, info->address), hs_text_string(&text));
    hs_graph_each_edge (edge, graph, node) {
        hs_edge_label label = graph->edge_labels.items[edge];
        hs_text_truncate(&text, 0);
        spell(python, label, &text);
        if (!(label & HS_EDGE_DROPPED) || !(label & HS_EDGE_GUESSED))
            printf("edge\t%u\t%u\t%s\t%s%s%s\n", node, graph->edge_targets.items[edge], hs_text_string(&text),
                   label & HS_EDGE_UNCOUNTED ? "u" : "", label & HS_EDGE_GUESSED ? "g" : "",
                   label & HS_EDGE_INTERNAL ? "a" : "");
    }
}

static void print_graph(struct hs_python *python, struct hs_numpy *numpy, const struct hs_graph *graph)
{
    for (hs_node node = 0; node < graph->nodes.count; node++)
        print_node(python, numpy, graph, node);
    hs_vec_each (block, &graph->blocks)
        printf("block\t%u\t%" PRIu64 "\t%u\n", block->owner, (uint64_t)block->address, block->size);
    hs_vec_each (root, &graph->roots)
        printf("root\t%u\t%d\t%s\n", root->node, root->root, root->name ? root->name : "");
}

static void print_threads(struct hs_python *python, const char *variable)
{
    size_t count = 0;
    const struct hs_python_thread *threads = hs_python_threads(python, &count);
    for (const struct hs_python_thread *thread = threads; thread < threads + count; thread++) {
        printf("thread\t%" PRId64 "\t%s\t%s\n", thread->id, thread->name ? thread->name : "",
               thread->exception ? thread->exception : "");
        hs_vec_each (frame, &thread->frames) {
            struct hs_code_place place;
            bool changes = false;
            int line = hs_python_line_changing(python, *frame, variable, &changes);
            if (hs_python_place(python, *frame, &place))
                printf("frame\t%u\t%s\t%s\t%d\t%d\t%d\t%d\n", *frame, place.function, place.file, place.line,
                       line, changes, hs_python_passes_keyword(python, *frame, variable));
        }
    }
}

static void check(struct hs_error *error)
{
    if (!error)
        return;
    (void)fprintf(stderr, "%s\n", error->message);
    exit(EXIT_FAILURE); /* NOLINT(concurrency-mt-unsafe): there is one thread */
}

int main(int count, char **arguments)
{
    struct hs_target *target = NULL;
    struct hs_python *python = NULL;
    struct hs_numpy *numpy = NULL;
    struct hs_graph graph;
    struct hs_root_check roots;
    check(hs_snapshot_take(count > 1 ? strtol(arguments[1], NULL, DECIMAL) : 0,
                           &(struct hs_snapshot_options){0}, &target));
    check(hs_python_open(target, NULL, &python));
    check(hs_graph_init(&graph));
    check(hs_numpy_open(target, python, &graph, &numpy));
    check(hs_python_begin(python, &graph));
    check(hs_graph_expand(&graph, NULL));
    struct hs_native native = {0};
    hs_native_list_allocations(&native, target, hs_python_layout(python));
    hs_python_adopt_containers(python, &native.allocations.blocks);
    hs_native_deinit(&native);
    check(hs_graph_expand(&graph, NULL));
    check(hs_graph_settle_roots(&graph, &roots));

    printf("python\t%s\t%d\t%" PRIu64 "\n", hs_python_version(python), hs_python_collector_enabled(python),
           graph.folded_objects);
    if (count <= 2)
        print_graph(python, numpy, &graph);
    print_threads(python, count > 2 ? arguments[2] : "");
    hs_vec_each (warning, &target->warnings)
        printf("warning\t%s (%" PRIu64 ")\n", warning->message, warning->count);

    hs_numpy_destroy(numpy);
    hs_python_destroy(python);
    hs_graph_deinit(&graph);
    hs_target_destroy(target);
    return EXIT_SUCCESS;
}
