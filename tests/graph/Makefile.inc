unit_tests_SOURCES += \
	tests/graph/dominators.c \
	tests/graph/expand.c \
	tests/graph/index.c \
	tests/graph/roots.c \
	tests/graph/sample.h
