/*
 * The dynamic type of a C++ object, from the type information that its vtable points to (Itanium C++ ABI).
 * That survives stripping. Nothing is cached here: callers that ask often keep their own map by vtable.
 */
#pragma once

#include "base/text.h"
#include "target/scan.h"
#include "target/target.h"

/*
 * A library's vtables are relocated, so they lie in its writable data or just before it. Looking behind every
 * pointer to its code and strings would read tens of megabytes of its file. This gives the module in which
 * `word` may be a vtable, or NULL.
 */
const struct hs_module *hs_rtti_home(const struct hs_target *target, hs_addr word);
/* A quick test that admits all such words and few others. NULL when out of memory. */
struct hs_scan_filter *hs_rtti_filter(const struct hs_target *target);

/* The type_info of the objects whose first word is `vtable`, or 0 if that is no complete object's vtable. */
hs_addr hs_rtti_type(struct hs_target *target, hs_addr vtable);
/* The type_info of the base class that starts where `type` does, or 0. Corrupt bases can form a loop. */
hs_addr hs_rtti_primary_base(struct hs_target *target, hs_addr type);
/* Appends a qualified name, such as "c10::TensorImpl". It is inert. False if `type` is no type_info. */
bool hs_rtti_append_name(struct hs_target *target, hs_addr type, struct hs_text *name);
/* What objects hold in their first word, given the address of a "vtable for" symbol. */
hs_addr hs_rtti_vtable_of_symbol(hs_addr symbol);

/*
 * Appends the class that `mangled` names, as in "N3c1010TensorImplE". A class that is no template comes out
 * exactly. Template arguments may lose their namespaces, and "..." stands for what is not understood.
 * False, with nothing appended, if it does not start like a class's name.
 */
bool hs_demangle_class(const char *mangled, struct hs_text *name);
