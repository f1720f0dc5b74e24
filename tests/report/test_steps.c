#include <string.h>

#include "base/text.h"
#include "report/steps.h"
#include "support/unit.h"

static void check_steps(const char *path, const char *expected)
{
    HS_AUTO_TEXT struct hs_text steps = {0};
    for (; *path; path += hs_step_length(path))
        hs_text_printf(&steps, "%.*s|", (int)hs_step_length(path), path);
    ck_assert_str_eq(hs_text_string(&steps), expected);
}

HS_TEST(steps, follow_attributes_and_items)
{
    check_steps("train().history['loss'][3].grad", "train()|.history|['loss']|[3]|.grad|");
    check_steps("", "");
}

HS_TEST(steps, mind_quotes_and_brackets)
{
    check_steps("a['x.y]'].b", "a|['x.y]']|.b|");
    check_steps("a[\"it's.]\"].b", "a|[\"it's.]\"]|.b|");
    check_steps("a['\\'].'].b", "a|['\\'].']|.b|");
    check_steps("a[(1.5, 'k')][0]", "a|[(1.5, 'k')]|[0]|");
    check_steps("<torch.Tensor's owner>.grad", "<torch.Tensor's owner>|.grad|");
}

HS_TEST(steps, always_advance_and_stay_inside_the_path)
{
    static const char alphabet[] = "a.[]()<>'\"\\";
    uint64_t seed = 1;
    for (int trial = 0; trial < 2000; trial++) {
        char path[12] = {0};
        for (size_t index = 0; index + 1 < sizeof(path); index++)
            path[index] = alphabet[hs_test_random(&seed, strlen(alphabet))];
        size_t length = hs_step_length(path);
        ck_assert(length >= 1 && length <= strlen(path));
    }
}
