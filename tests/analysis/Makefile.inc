unit_tests_SOURCES += tests/analysis/ledger/test_unclaimed.c
unit_tests_SOURCES += tests/analysis/trend.c
