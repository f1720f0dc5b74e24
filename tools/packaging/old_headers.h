/*
 * Included before every source file of the wheel, which is built with the headers of glibc 2.17 and
 * Linux 3.10. These are constants of the ELF and kernel ABIs that came later. When `make wheel` misses one,
 * add it here.
 */
#pragma once

#define DF_1_PIE 0x08000000
#define EM_RISCV 243
#define NT_FILE 0x46494c45
#define NT_SIGINFO 0x53494749

#define CGROUP2_SUPER_MAGIC 0x63677270
#define MFD_CLOEXEC 1U
#define PTRACE_EVENT_STOP 128
#define TRACEFS_MAGIC 0x74726163
