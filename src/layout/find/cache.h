/*
 * Layouts that were made on this machine, in $XDG_CACHE_HOME/heapscope or ~/.cache/heapscope. The folder and
 * its files are used only if this user owns them and no one else can write to them.
 */
#pragma once

#include "base/arena.h"
#include "base/text.h"
#include "base/vec.h"
#include "layout/find/probe.h"

/* NULL if there is no home. Free it with hs_free. */
char *hs_cache_folder(void);

/*
 * The name of the layout that this heapscope makes from the open file `source`: a binary with DWARF, or a
 * marker header. What root makes from another user's files has a name of its own, and serves only that user.
 */
char *hs_cache_name(const struct hs_install *install, int source);
bool hs_cache_name_is_for_another_user(const char *name);

/* False if there is no such file to trust. */
bool hs_cache_read(const char *name, struct hs_text *bytes);
struct hs_error *hs_cache_write(const char *name, const struct hs_text *bytes);
/* The names of the layouts that can be read, in order. */
void hs_cache_list(struct hs_arena *arena, hs_strings *names);
