libheapscope_a_SOURCES += \
	src/target/core/apport.c \
	src/target/core/apport.h \
	src/target/core/binaries.c \
	src/target/core/binaries.h \
	src/target/core/core.c \
	src/target/core/core.h \
	src/target/core/decompress.c \
	src/target/core/decompress.h \
	src/target/core/dump_notes.c \
	src/target/core/dump_notes.h \
	src/target/core/elf_core.c \
	src/target/core/elf_core.h \
	src/target/core/file_mappings.c \
	src/target/core/file_mappings.h \
	src/target/core/first_stack.c \
	src/target/core/first_stack.h \
	src/target/core/identity.c \
	src/target/core/identity.h \
	src/target/core/linux_notes.c \
	src/target/core/linux_notes.h \
	src/target/core/recovery.c \
	src/target/core/recovery.h \
	src/target/core/span.c \
	src/target/core/span.h \
	src/target/core/unpack.c \
	src/target/core/unpack.h
