libheapscope_a_SOURCES += \
	src/native/arrow.c \
	src/native/cpp_types.c \
	src/native/mapped.c \
	src/native/native.c \
	src/native/numpy.c \
	src/native/scan/blocks.c \
	src/native/scan/census.c \
	src/native/scan/claims.c \
	src/native/scan/labels.c \
	src/native/scan/owners.c \
	src/native/scan/packages.c \
	src/native/scan/pointers.c \
	src/native/scan/publish.c \
	src/native/scan/rows.c \
	src/native/scan/sharing.c \
	src/native/scan/sources.c \
	src/native/scan/unset_fields.c
