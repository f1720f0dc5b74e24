/* Stored exceptions, whose tracebacks keep the failed frames and all their locals. */
#include "analysis/findings/rules.h"
#include "analysis/groups.h"
#include "analysis/holders/marks.h"

#define NOTABLE_BYTES (16 * (int64_t)HS_MIB)

struct dead_frames {
    int64_t count, bytes;
};

static bool is_dead_frame(const struct hs_inquiry *inquiry, hs_node node)
{
    return hs_heap_role(inquiry->heap, node) == HS_ROLE_FRAME &&
           !(inquiry->holders->places.marks[node] & HS_MARK_NAMED_ROOT);
}

/* Calls are seldom deep, and a frame inside another's share is counted with that one. */
static bool lies_under_dead_frame(const struct hs_inquiry *inquiry, hs_node node)
{
    enum {
        MOST_STEPS = 8
    };
    for (int step = 0; step < MOST_STEPS && node != HS_TOP_NODE; step++) {
        node = inquiry->heap->dominators.parent[node];
        if (is_dead_frame(inquiry, node))
            return true;
    }
    return false;
}

void hs_find_tracebacks(struct hs_inquiry *inquiry)
{
    const struct hs_heap *heap = inquiry->heap;
    HS_AUTO_FREE struct dead_frames *frames = hs_alloc(inquiry->suspects.count, sizeof(*frames));
    for (hs_node node = 0; frames && node < heap->graph.nodes.count; node++) {
        if (!is_dead_frame(inquiry, node) || hs_suspect_of(inquiry, node) == HS_NO_GROUP)
            continue;
        frames[hs_suspect_of(inquiry, node)].count++;
        if (!lies_under_dead_frame(inquiry, node))
            frames[hs_suspect_of(inquiry, node)].bytes += (int64_t)heap->retained[node];
    }
    for (size_t index = 0; frames && index < inquiry->suspects.count; index++) {
        struct hs_suspect *suspect = &inquiry->suspects.items[index];
        /* Frames of one traceback share their arguments, which then lie under the traceback and no frame. */
        bool is_exception = hs_heap_role(heap, suspect->head) == HS_ROLE_EXCEPTION && frames[index].count;
        int64_t bytes =
            is_exception ? hs_suspect_bytes(suspect) : HS_MIN(frames[index].bytes, hs_suspect_bytes(suspect));
        if (suspect->is_explained || bytes < NOTABLE_BYTES)
            continue;
        bool is_interactive = hs_starts_with(suspect->holder->path, "sys.last_");
        hs_accuse(
            inquiry, suspect, "traceback-frames", bytes,
            is_interactive ? "Raise a small exception, such as 1/0, to replace it, or call "
                             "traceback.clear_frames(sys.last_traceback)."
                           : "Store str(error) or traceback.format_exc(), or error.with_traceback(None).",
            "%s keeps %s finished frame%s alive, as a stored exception's traceback does, and with them their "
            "local variables (%s).",
            suspect->holder->path, hs_count_label(frames[index].count).text,
            frames[index].count == 1 ? "" : "s", hs_bytes_label(bytes).text);
    }
}
