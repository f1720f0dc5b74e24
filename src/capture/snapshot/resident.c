/* What was in RAM: as the pause saw it, and as it was just before where the pause did not look. */
#include "base/units.h"
#include "capture/snapshot/copy.h"
#include "target/proc/maps.h"

/* The kernel keeps its total for each core apart, and sums it only roughly. */
#define ROUGHNESS_BYTES (32 * HS_MIB)

enum {
    ROUGHNESS_SHARE = 20
};

static void fill_gaps(hs_ranges *known, hs_ranges *earlier, const hs_ranges *examined,
                      const hs_ranges *mapped)
{
    hs_ranges_subtract(earlier, examined);
    hs_ranges_intersect(earlier, mapped);
    hs_ranges_unite(known, earlier);
}

static int64_t distance(const hs_ranges *resident, int64_t rss)
{
    return llabs((int64_t)hs_ranges_size(resident) - rss);
}

void hs_copy_count_resident(struct hs_copy *copy)
{
    struct hs_target *target = copy->live.target;
    struct hs_pages *pages = &copy->pages;
    if (copy->live.remote.pagemap < 0)
        return;
    HS_AUTO_VEC hs_ranges mapped = {0};
    hs_vec_each (mapping, &target->mappings)
        hs_ranges_append(&mapped, mapping->range);
    fill_gaps(&pages->resident, &copy->before.resident, &copy->examined, &mapped);
    fill_gaps(&pages->doubtful, &copy->before.doubtful, &copy->examined, &mapped);
    fill_gaps(&pages->written, &copy->before.written, &copy->examined, &mapped);

    /* The kernel's total leaves pages of zeros out, so it tells which the doubtful ones mostly are. */
    int64_t rss = target->process.rss;
    hs_ranges_unite(&target->resident, &pages->resident);
    hs_ranges_subtract(&target->resident, &pages->doubtful);
    if (rss == HS_UNKNOWN || distance(&pages->resident, rss) <= distance(&target->resident, rss))
        hs_ranges_unite(&target->resident, &pages->doubtful);

    hs_ranges_intersect(&pages->written, &target->resident);
    hs_vec_each (mapping, &target->mappings) {
        mapping->resident_bytes = (int64_t)hs_ranges_overlap(&target->resident, mapping->range);
        mapping->anonymous_bytes = hs_mapping_is_anonymous(mapping)
                                       ? mapping->resident_bytes
                                       : (int64_t)hs_ranges_overlap(&pages->written, mapping->range);
    }
    target->process.rss = (int64_t)hs_ranges_size(&target->resident);
    if (rss != HS_UNKNOWN &&
        distance(&target->resident, rss) > (int64_t)ROUGHNESS_BYTES + rss / ROUGHNESS_SHARE)
        hs_warn(&target->warnings,
                "The kernel gives %s as resident, but its page tables show %s; the resident memory figures "
                "follow the page tables.",
                hs_bytes_label(rss).text, hs_bytes_label(target->process.rss).text);
}
