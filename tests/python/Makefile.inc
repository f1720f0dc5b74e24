check_PROGRAMS += print-graph
print_graph_SOURCES = tests/python/print_graph.c
print_graph_LDADD = $(ENGINE_LIBS)
