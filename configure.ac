AC_PREREQ([2.69])
AC_INIT([heapscope], [0.1.0])
AC_CONFIG_SRCDIR([src/cli/main.c])
AC_CONFIG_AUX_DIR([build-aux])
AC_CONFIG_HEADERS([config.h])
AM_INIT_AUTOMAKE([foreign subdir-objects tar-ustar serial-tests -Wall -Wno-portability])
AM_SILENT_RULES([yes])
AM_MAINTAINER_MODE([enable])

AC_PROG_CC
AM_PROG_AR
AC_PROG_RANLIB
AC_SYS_LARGEFILE

m4_ifndef([PKG_PROG_PKG_CONFIG], [m4_fatal([install pkg-config, then run autoreconf again])])
PKG_PROG_PKG_CONFIG
AS_IF([test -z "$PKG_CONFIG"],
      [AC_MSG_ERROR([pkg-config is missing (Debian: pkg-config, Fedora: pkgconf-pkg-config)])])

dnl NEED_LIBRARY(MODULE, DEBIAN-PACKAGE, FEDORA-PACKAGE): all that are missing are named at once.
AC_DEFUN([NEED_LIBRARY], [
libraries="$libraries $1"
PKG_CHECK_EXISTS([$1], [], [missing_libraries="$missing_libraries
  $1 (Debian: $2, Fedora: $3)"])])
libraries= missing_libraries=
NEED_LIBRARY([libelf], [libelf-dev], [elfutils-libelf-devel])
NEED_LIBRARY([libdw], [libdw-dev], [elfutils-devel])
NEED_LIBRARY([jansson], [libjansson-dev], [jansson-devel])
NEED_LIBRARY([libzstd], [libzstd-dev], [libzstd-devel])
NEED_LIBRARY([liblz4], [liblz4-dev], [lz4-devel])
NEED_LIBRARY([liblzma], [liblzma-dev], [xz-devel])
NEED_LIBRARY([zlib], [zlib1g-dev], [zlib-devel])
AS_IF([test -n "$missing_libraries"], [AC_MSG_ERROR([these libraries are missing:$missing_libraries])])
PKG_CHECK_MODULES([DEPS], [$libraries])

PKG_CHECK_MODULES([CHECK], [check], [have_check=yes], [have_check=no
    AC_MSG_WARN([no unit tests without Check (Debian: check, Fedora: check-devel)])])
AM_CONDITIONAL([HAVE_CHECK], [test "$have_check" = yes])

AC_ARG_ENABLE([werror], [AS_HELP_STRING([--enable-werror], [treat compiler warnings as errors])])
AM_CONDITIONAL([WERROR], [test "$enable_werror" = yes])

AC_CONFIG_FILES([Makefile])
AC_OUTPUT
