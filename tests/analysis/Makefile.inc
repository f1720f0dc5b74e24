unit_tests_SOURCES += tests/analysis/breakdown/test_unclaimed.c
unit_tests_SOURCES += tests/analysis/trend.c
