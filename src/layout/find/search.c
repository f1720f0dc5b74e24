#include "layout/find/search.h"

#include <string.h>

#include "layout/file/format.h"
#include "layout/object_header.h"

struct hs_error *hs_search_note(struct hs_error **kept, struct hs_error *error)
{
    if (!error || error->kind == HS_ERROR_CANCELLED || error->kind == HS_ERROR_NO_MEMORY)
        return error;
    if (*kept)
        hs_error_destroy(error);
    else
        *kept = error;
    return NULL;
}

struct hs_error *hs_search_check(struct hs_layout_search *search, const void *bytes, size_t size,
                                 const char *origin)
{
    HS_AUTO_LAYOUT struct hs_layout *layout = NULL;
    HS_TRY(hs_layout_read(bytes, size, origin, &layout));
    const struct hs_layout_request *request = search->request;
    if (strcmp(hs_layout_identity(layout)->package, request->package) != 0)
        return hs_error_new(HS_ERROR_CORRUPT, "the layout is for another package");
    if (request->object_header_size)
        HS_TRY(hs_layout_resize_object_header(layout, request->object_header_size));
    if (request->check)
        HS_TRY(request->check(request->context, layout));
    search->found = layout;
    layout = NULL;
    return NULL;
}

struct hs_error *hs_search_offer(struct hs_layout_search *search, const void *bytes, size_t size,
                                 const char *origin)
{
    HS_TRY(hs_search_note(&search->refusal, hs_search_check(search, bytes, size, origin)));
    if (search->found) {
        const char *package = search->request->package;
        hs_target_attach(search->target, hs_arena_printf(&search->arena, HS_LAYOUT_ATTACHMENT, package),
                         bytes, size);
        hs_target_attach(search->target, hs_arena_printf(&search->arena, HS_ORIGIN_ATTACHMENT, package),
                         origin, strlen(origin));
    }
    return NULL;
}
