unit_tests_SOURCES += \
	tests/graph/dominators.c \
	tests/graph/roots.c \
	tests/graph/sample.h
