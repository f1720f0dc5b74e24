"""Makes a child's system calls fail, as a sandbox or an older kernel would."""

import ctypes
import platform
import struct

import pytest

NUMBERS = {
    "x86_64": {"ptrace": 101, "process_vm_readv": 310, "ioctl": 16, "openat2": 437},
    "aarch64": {"ptrace": 117, "process_vm_readv": 270, "ioctl": 29, "openat2": 437},
}
LOAD_NUMBER, JUMP_IF_EQUAL, RETURN = 0x20, 0x15, 0x06
FAIL, ALLOW = 0x00050000, 0x7FFF0000
PR_SET_SECCOMP, PR_SET_NO_NEW_PRIVS, FILTER_MODE = 22, 38, 2


def failing(errnum, *calls):
    """A preexec_fn after which `calls` give `errnum`."""
    if platform.machine() not in NUMBERS:
        pytest.skip("the system call numbers of this machine are not listed")
    steps = [(LOAD_NUMBER, 0, 0, 0)]
    for call in calls:
        steps += [(JUMP_IF_EQUAL, 0, 1, NUMBERS[platform.machine()][call]), (RETURN, 0, 0, FAIL | errnum)]
    steps.append((RETURN, 0, 0, ALLOW))
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
    prctl = ctypes.CDLL(None).prctl

    def install():
        assert prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0
        assert prctl(PR_SET_SECCOMP, FILTER_MODE, struct.pack("HP", len(steps), ctypes.addressof(code))) == 0

    return install
