libheapscope_a_SOURCES += \
	src/native/numpy.c
