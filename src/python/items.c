#include "python/items.h"

#include "python/records.h"
#include "python/walk.h"

/* `folding` may be NULL. */
static void link_run(struct hs_python *python, hs_node from, hs_addr address, uint64_t count,
                     uint64_t first_index, struct hs_py_folding *folding)
{
    for (uint64_t index = 0, ahead = hs_py_first_prefetched(count); index < count; index++) {
        for (; ahead < HS_MIN(index + HS_PY_PREFETCH_DISTANCE, count); ahead++)
            hs_py_prefetch(python, hs_py_word(python, hs_py_item_address(address, ahead)));
        hs_addr item = hs_py_word(python, hs_py_item_address(address, index));
        if (!folding || !hs_py_fold(folding, python, item))
            hs_python_link(python, from, item, hs_edge(HS_EDGE_INDEX, first_index + index));
    }
}

/* The part's address is where item 0 would be. */
static void link_part(void *context, const struct hs_part *part)
{
    struct hs_python own = hs_py_new_cursor(context);
    struct hs_py_folding folding;
    hs_py_folding_begin(&folding, &own, part);
    link_run(&own, part->node, hs_py_item_address(part->address, part->first), part->count, part->first,
             &folding);
    hs_py_folding_end(&folding, &own);
    if (own.cursor.has_fault)
        hs_py_warn_torn(&own, part->node);
}

void hs_py_link_items(struct hs_python *python, hs_node from, hs_addr address, uint64_t count,
                      uint64_t first_index)
{
    if (hs_py_check_items(python, from, address, count, HS_PY_WORD) &&
        !hs_graph_split(python->graph, (struct hs_part){from, address - first_index * HS_PY_WORD, first_index,
                                                        count, .visit = link_part}))
        link_run(python, from, address, count, first_index, NULL);
}
