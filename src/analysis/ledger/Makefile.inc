libheapscope_a_SOURCES += \
	src/analysis/ledger/accounts.h \
	src/analysis/ledger/chunks.c \
	src/analysis/ledger/ledger.c \
	src/analysis/ledger/ledger.h \
	src/analysis/ledger/malloc_free.c \
	src/analysis/ledger/mappings.c \
	src/analysis/ledger/objects.c \
	src/analysis/ledger/unclaimed.c \
	src/analysis/ledger/unclaimed.h \
	src/analysis/ledger/worker_copies.c
