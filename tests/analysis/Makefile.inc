unit_tests_SOURCES += tests/analysis/ledger/test_unclaimed.c
