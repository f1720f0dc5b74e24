#include "support/unit.h"

#include <string.h>

#include "base/text.h"

HS_TEST(text, bytes_from_a_target_become_inert)
{
    static const char *const cases[][2] = {
        {"\033[2J", "\\x1b[2J"},
        {"损失 é", "损失 é"},
        {"\xff\xc0\x80", "\\xff\\xc0\\x80"},
        {"\xc2\x9b", "\\x9b"},
        {"\xe2\x80\xa8", "\\u2028"},
        {"\xed\xa0\x80", "\\xed\\xa0\\x80"},
        {"cut\xe6\x8d", "cut\\xe6\\x8d"},
        {"0123456789", "01234567..."},
    };
    for (size_t index = 0; index < HS_COUNT(cases); index++) {
        HS_AUTO_TEXT struct hs_text text = {0};
        hs_text_append_inert(&text, cases[index][0], strlen(cases[index][0]), 8);
        ck_assert_str_eq(hs_text_string(&text), cases[index][1]);
    }
}
