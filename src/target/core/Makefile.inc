libheapscope_a_SOURCES += \
	src/target/core/apport.c \
	src/target/core/binaries.c \
	src/target/core/core.c \
	src/target/core/decompress.c \
	src/target/core/dump_notes.c \
	src/target/core/elf_core.c \
	src/target/core/file_mappings.c \
	src/target/core/first_stack.c \
	src/target/core/identity.c \
	src/target/core/linux_notes.c \
	src/target/core/recovery.c \
	src/target/core/span.c \
	src/target/core/unpack.c
