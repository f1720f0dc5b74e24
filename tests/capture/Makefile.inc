# What the tests of capture/ and target/ drive.
check_PROGRAMS += snapshot-driver
snapshot_driver_SOURCES = tests/capture/driver.c
snapshot_driver_LDADD = $(ENGINE_LIBS)

unit_tests_SOURCES += tests/capture/supervisor/test_pressure.c
