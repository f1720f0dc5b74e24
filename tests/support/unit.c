#include "support/unit.h"

#include <stdlib.h>

#include "base/hash.h"

enum {
    TIMEOUT_SECONDS = 120
};

static Suite *suite;

void hs_test_register(const char *group, const TTest *test)
{
    if (!suite)
        suite = suite_create("heapscope");
    TCase *test_case = tcase_create(group);
    tcase_set_timeout(test_case, TIMEOUT_SECONDS);
    tcase_add_test(test_case, test);
    suite_add_tcase(suite, test_case);
}

uint64_t hs_test_random(uint64_t *state, uint64_t bound)
{
    return hs_hash_u64(++*state) % bound;
}

int main(void)
{
    SRunner *runner = srunner_create(suite);
    srunner_run_all(runner, CK_ENV);
    int failed = srunner_ntests_failed(runner);
    int run = srunner_ntests_run(runner);
    srunner_free(runner);
    return failed == 0 && run > 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
