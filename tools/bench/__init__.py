"""The benchmark of doc/performance.md: rows.py says what is compared, and measures.py how it is timed."""
