#include "support/unit.h"
#include "target/rtti.h"

HS_TEST(rtti, spells_classes)
{
    static const char *const cases[][2] = {
        {"N3c1010TensorImplE", "c10::TensorImpl"},
        {"5Plain", "Plain"},
        {"St9exception", "std::exception"},
        {"NSt6thread6_StateE", "std::thread::_State"},
        {"*N5torch12_GLOBAL__N_14HookE", "torch::(anonymous namespace)::Hook"},
        {"N5torch8autograd7CppNodeIN6vision5AlignEEE", "torch::autograd::CppNode<vision::Align>"},
        {"N5torch8autograd7CppNodeINS0_5AlignEEE", "torch::autograd::CppNode<Align>"},
        {"St4pairIPviE", "std::pair<void*, int>"},
        {"St8functionIFvvEE", "std::function<...>"},
    };
    for (size_t index = 0; index < HS_COUNT(cases); index++) {
        HS_AUTO_TEXT struct hs_text name = {0};
        ck_assert(hs_demangle_class(cases[index][0], &name));
        ck_assert_str_eq(hs_text_string(&name), cases[index][1]);
    }
}

HS_TEST(rtti, refuses_what_is_no_class)
{
    static const char *const cases[] = {"", "*", "i", "N", "E", "9short", "99999999999999999999x", "Pv", "S"};
    for (size_t index = 0; index < HS_COUNT(cases); index++) {
        HS_AUTO_TEXT struct hs_text name = {0};
        ck_assert(!hs_demangle_class(cases[index], &name));
        ck_assert_uint_eq(name.count, 0);
    }
}

HS_TEST(rtti, gives_inert_text_for_any_bytes)
{
    static const char alphabet[] = "NNIIEESStP_123v\033\377";
    enum {
        TRIALS = 20000,
        LONGEST = 80
    };
    uint64_t seed = 1;
    size_t escapes = 0;
    for (int trial = 0; trial < TRIALS; trial++) {
        char mangled[LONGEST + 1] = {0};
        for (size_t index = hs_test_random(&seed, LONGEST); index--;)
            mangled[index] = alphabet[hs_test_random(&seed, sizeof(alphabet) - 1)];
        HS_AUTO_TEXT struct hs_text name = {0};
        hs_demangle_class(mangled, &name);
        escapes += strpbrk(hs_text_string(&name), "\033\377") != NULL;
    }
    ck_assert_uint_eq(escapes, 0);
}
