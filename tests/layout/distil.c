/* Each input is compiled here, and states its own expected offsets as constants that the compiler works out.
 */
#include "layout/dwarf/distil.h"

#include <string.h>

#include "base/file.h"
#include "layout/file/format.h"
#include "layout/find/child.h"
#include "support/unit.h"

static const char c_source[] =
    "#include <stddef.h>\n"
    "struct hidden; struct leaf { long weight; }; struct far { int x; };\n"
    "typedef enum { BEFORE = -3, AFTER = 200 } state;\n"
    "typedef struct {\n"
    "  char tag; union { int count; struct { short low, high; }; };\n"
    "  struct { unsigned a : 3, b : 9; int c : 20; } bits;\n"
    "  _Atomic long shared; state state; struct leaf grid[2][3], *leaf; struct far *far;\n"
    "  struct hidden *hidden; void (*call)(void); char rest[];\n"
    "} root;\n"
    "enum { at_high = offsetof(root, high), at_bits = offsetof(root, bits), at_grid = offsetof(root, grid),\n"
    "       at_rest = offsetof(root, rest), at_size = sizeof(root) };\n"
    "const unsigned char codes[3] = {7, 0, 9};\n";

static const char cpp_source[] =
    "#include <atomic>\n#include <functional>\n#include <memory>\n#include <optional>\n#include <string>\n"
    "#include <unordered_map>\n#include <vector>\n"
    "namespace c10 {\n"
    "template <class T> struct intrusive_ptr { T *target_; };\n"
    "struct Small { void *BeginX; unsigned Size, Capacity; };\n"
    "template <class T, int N> struct SmallVector : Small { char room[N * sizeof(T)]; };\n"
    "template <class T> struct MaybeOwned { bool isBorrowed_; union { T *borrow_; T own_; }; };\n"
    "}\n"
    "namespace n {\n"
    "enum class Kind : signed char { None = -1, Some = 5 };\n"
    "struct Owned { long x; }; struct Unowned { long y; }; struct Mixin { int mixed; };\n"
    "struct Base { virtual ~Base(); std::atomic<unsigned> count; static int statics; };\n"
    "struct Middle : Base { Kind kind; };\n"
    "using Unique = std::unique_ptr<Owned, void (*)(void *)>; using Map = std::unordered_map<int, Owned>;\n"
    "using Nested = std::optional<std::optional<long>>;\n"
    "Map::value_type entry;\n"
    "struct Leaf : Mixin, Middle {\n"
    "  std::shared_ptr<Owned> shared; std::weak_ptr<Owned> weak; Unique unique; std::vector<Owned> vector;\n"
    "  std::vector<bool> flags; Nested nested; Map map; std::string text; std::function<void()> call;\n"
    "  c10::intrusive_ptr<Base> counted; c10::SmallVector<Owned, 2> small; c10::MaybeOwned<Owned> maybe;\n"
    "  Unowned *raw; std::vector<Owned>::iterator place;\n"
    "};\n"
    "}\n"
    "enum { at_mixed = offsetof(n::Leaf, mixed), at_count = offsetof(n::Leaf, count),\n"
    "  at_text = offsetof(n::Leaf, text._M_dataplus._M_p), at_call = offsetof(n::Leaf, call._M_manager),\n"
    "  at_shared = offsetof(n::Leaf, shared._M_refcount), at_vector = offsetof(n::Leaf, "
    "vector._M_impl._M_finish),\n"
    "  at_nested = offsetof(n::Leaf, nested._M_payload._M_engaged),\n"
    "  at_map = offsetof(n::Leaf, map._M_h._M_element_count), at_small = offsetof(n::Leaf, small.Size),\n"
    "  at_string_size = sizeof(std::string) };\n";

static int compile(const char *compiler, const char *flag, const char *source)
{
    int object = hs_memory_file();
    HS_AUTO_FREE char *output = hs_format("-o/proc/self/fd/%d", object);
    bool is_cpp = source == cpp_source;
    struct hs_child_request request = {
        .arguments = (const char *const[]){compiler, is_cpp ? "-xc++" : "-xc", "-std=gnu++17", "-w", "-c",
                                           "-g", flag, "-fno-access-control", "-femit-class-debug-always",
                                           "-fno-eliminate-unused-debug-types", output, "-", NULL},
        .input = source,
        .files = &object,
        .file_count = 1,
    };
    HS_AUTO_TEXT struct hs_text printed = {0};
    struct hs_error *error = hs_child_run(&request, &printed);
    ck_assert_msg(!error, "%s", error ? error->message : "");
    return object;
}

static struct hs_error *distil_file(int object, const char *roots, struct hs_layout **layout)
{
    HS_CLEANUP(hs_recipe_deinit) struct hs_recipe recipe;
    HS_TRY(hs_recipe_init(&recipe, roots));
    struct hs_layout_identity identity = {.package = "sample", .version = "1", .abi = ""};
    HS_AUTO_LAYOUT struct hs_layout *made = NULL;
    HS_TRY(hs_distil(&(hs_open_files){.items = &object, .count = 1}, &recipe, &identity, NULL, &made));
    HS_AUTO_TEXT struct hs_text bytes = {0};
    HS_TRY(hs_layout_write(made, false, &bytes));
    return hs_layout_read(bytes.items, bytes.count, "probe", layout);
}

static struct hs_layout *distil(const char *compiler, const char *flag, const char *source, const char *roots)
{
    HS_AUTO_CLOSE int object = compile(compiler, flag, source);
    struct hs_layout *layout = NULL;
    struct hs_error *error = distil_file(object, roots, &layout);
    ck_assert_msg(!error, "%s", error ? error->message : "");
    return layout;
}

static int64_t constant(const struct hs_layout *layout, const char *name)
{
    int64_t value = 0;
    ck_assert_msg(hs_layout_constant(layout, name, &value), "no constant %s", name);
    return value;
}

static struct hs_field field(const struct hs_shape *shape, const char *path, enum hs_shape_kind kind)
{
    struct hs_field found;
    ck_assert_msg(hs_shape_field(shape, path, &found), "no field %s", path);
    ck_assert_msg(found.shape->kind == kind, "%s is a %s", path, hs_shape_kind_name(found.shape->kind));
    return found;
}

static void check_c(const char *flag)
{
    HS_AUTO_LAYOUT struct hs_layout *layout =
        distil("gcc", flag, c_source, "type root\nconstant at_*\ntable codes\n");
    const struct hs_shape *root = hs_layout_shape(layout, "root");
    ck_assert_int_eq(root->size, constant(layout, "at_size"));
    ck_assert_int_eq(field(root, "absent|high", HS_SHAPE_INTEGER).offset, constant(layout, "at_high"));
    ck_assert(field(root, "high", HS_SHAPE_INTEGER).in_union &&
              !field(root, "tag", HS_SHAPE_INTEGER).in_union);

    struct hs_field c = field(root, "bits.c", HS_SHAPE_INTEGER);
    ck_assert_int_eq(c.offset * 8 + c.bit_offset, constant(layout, "at_bits") * 8 + 3 + 9);
    ck_assert(c.bit_size == 20 && c.shape->is_signed);

    struct hs_field grid = field(root, "grid", HS_SHAPE_ARRAY);
    ck_assert_int_eq(grid.offset, constant(layout, "at_grid"));
    ck_assert(grid.shape->length == 2 && grid.shape->element->length == 3);
    ck_assert_int_eq(field(root, "rest", HS_SHAPE_ARRAY).offset, constant(layout, "at_rest"));
    ck_assert_int_eq(field(root, "shared", HS_SHAPE_INTEGER).shape->size, sizeof(long));

    ck_assert_ptr_eq(field(root, "leaf", HS_SHAPE_RAW_POINTER).shape->element,
                     hs_layout_shape(layout, "leaf"));
    ck_assert_str_eq(field(root, "far", HS_SHAPE_RAW_POINTER).shape->name, "far *");
    ck_assert_ptr_null(hs_layout_shape(layout, "far"));
    ck_assert_ptr_null(field(root, "hidden", HS_SHAPE_RAW_POINTER).shape->element);
    ck_assert(constant(layout, "BEFORE") == -3 && constant(layout, "AFTER") == 200);
    ck_assert_int_eq(constant(layout, "codes[2]"), 9);
}

HS_TEST(distil, c_offsets_are_the_compilers)
{
    check_c("-gdwarf-5");
    check_c("-gdwarf-4");
}

HS_TEST(distil, roots_choose_what_is_followed_and_what_is_opaque)
{
    HS_AUTO_LAYOUT struct hs_layout *layout =
        distil("gcc", "-g", c_source, "type r??t\nfollow far\nopaque leaf\n");
    const struct hs_shape *root = hs_layout_shape(layout, "root");
    field(field(root, "far", HS_SHAPE_RAW_POINTER).shape->element, "x", HS_SHAPE_INTEGER);
    ck_assert_int_eq(hs_layout_shape(layout, "leaf")->kind, HS_SHAPE_OPAQUE);
    ck_assert_int_eq(hs_layout_shape(layout, "leaf")->size, sizeof(long));
}

static void check_state(const struct hs_layout *layout, const char *name, enum hs_shape_kind kind)
{
    struct hs_field found = field(hs_layout_shape(layout, "n::Leaf"), name, kind);
    HS_AUTO_FREE char *expected = hs_format("at_%s", name);
    ck_assert_int_eq(found.offset + found.shape->state_offset, constant(layout, expected));
}

static void check_cpp(const char *abi)
{
    HS_AUTO_LAYOUT struct hs_layout *layout =
        distil("g++", abi, cpp_source, "derived n::Base\nconstant at_*\n");
    const struct hs_shape *leaf = hs_layout_shape(layout, "n::Leaf"),
                          *owned = hs_layout_shape(layout, "n::Owned");
    ck_assert(leaf->is_polymorphic && hs_shape_derives_from(leaf, "n::Base") &&
              !hs_shape_derives_from(leaf, "n"));
    ck_assert_int_eq(field(leaf, "mixed", HS_SHAPE_INTEGER).offset, constant(layout, "at_mixed"));
    ck_assert_int_eq(field(leaf, "count", HS_SHAPE_INTEGER).offset, constant(layout, "at_count"));
    ck_assert_int_eq(constant(layout, "n::Kind::None"), -1);

    check_state(layout, "shared", HS_SHAPE_SHARED_PTR);
    check_state(layout, "vector", HS_SHAPE_VECTOR);
    check_state(layout, "nested", HS_SHAPE_OPTIONAL);
    check_state(layout, "map", HS_SHAPE_NODE_LIST);
    check_state(layout, "call", HS_SHAPE_FUNCTION);
    check_state(layout, "small", HS_SHAPE_SMALL_VECTOR);
    struct hs_field text = field(leaf, "text", HS_SHAPE_STRING);
    ck_assert_int_eq(text.offset + text.shape->data_offset, constant(layout, "at_text"));
    ck_assert_int_eq(text.shape->size, constant(layout, "at_string_size"));

    ck_assert_ptr_eq(field(leaf, "weak", HS_SHAPE_WEAK_PTR).shape->element, owned);
    ck_assert_ptr_eq(field(leaf, "maybe", HS_SHAPE_MAYBE_OWNED).shape->element, owned);
    ck_assert_ptr_eq(field(leaf, "small", HS_SHAPE_SMALL_VECTOR).shape->element, owned);
    ck_assert_ptr_eq(
        field(field(leaf, "map", HS_SHAPE_NODE_LIST).shape->element, "second", HS_SHAPE_STRUCT).shape, owned);
    ck_assert_str_eq(field(leaf, "counted", HS_SHAPE_INTRUSIVE_PTR).shape->element->name, "n::Base");
    ck_assert_int_eq(field(leaf, "unique", HS_SHAPE_UNIQUE_PTR).shape->data_offset, sizeof(void (*)(void *)));
    ck_assert_ptr_null(field(leaf, "raw", HS_SHAPE_RAW_POINTER).shape->element);
    field(leaf, "flags", HS_SHAPE_STRUCT);
    field(leaf, "place", HS_SHAPE_STRUCT);
}

HS_TEST(distil, classifies_library_types_of_the_new_abi)
{
    check_cpp("-D_GLIBCXX_USE_CXX11_ABI=1");
}

HS_TEST(distil, classifies_library_types_of_the_old_abi)
{
    check_cpp("-D_GLIBCXX_USE_CXX11_ABI=0");
}

HS_TEST(distil, a_file_without_the_types_is_not_found)
{
    HS_AUTO_CLOSE int object = compile("gcc", "-g0", c_source);
    struct hs_layout *layout = NULL;
    struct hs_error *error = distil_file(object, "type root", &layout);
    ck_assert(error && error->kind == HS_ERROR_NOT_FOUND && !layout);
    hs_error_destroy(error);
}

HS_TEST(distil, survives_damaged_dwarf_and_failed_allocations)
{
    HS_AUTO_CLOSE int object = compile("gcc", "-g", c_source);
    HS_AUTO_TEXT struct hs_text whole = {0};
    ck_assert_ptr_null(hs_read_open_file(object, HS_MIB, &whole));
    uint64_t seed = 1;
    unsigned refused = 0, made = 0;
    for (unsigned round = 1; round <= 400; round++) {
        size_t place = hs_test_random(&seed, whole.count);
        char kept = whole.items[place];
        whole.items[place] = (char)(round % 2 ? hs_test_random(&seed, 256) : (uint64_t)kept);
        HS_AUTO_CLOSE int damaged = hs_memory_file();
        ck_assert_ptr_null(hs_file_write_all(damaged, whole.items, whole.count, "the copy"));
        whole.items[place] = kept;
        hs_alloc_fail_nth(round % 2 ? 0 : round / 2);
        HS_AUTO_LAYOUT struct hs_layout *layout = NULL;
        struct hs_error *error = distil_file(damaged, "type root\nfollow *\ntable codes", &layout);
        hs_alloc_fail_nth(0);
        ck_assert(!error != !layout);
        refused += error != NULL;
        made += layout != NULL;
        hs_error_destroy(error);
    }
    ck_assert(refused && made);
}
