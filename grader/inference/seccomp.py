"""A seccomp program that allows only the system calls that computing on a file takes.

It covers what Landlock leaves open, in part or on older kernels: UDP and Unix sockets, signals,
new processes, changes to a file's mode or times, and raising the limits again.
"""

import errno
import os
import struct

_X86_64, _AARCH64 = 0xC000003E, 0xC00000B7

# fmt: off
_ALLOWED = {  # Each name has its number on x86-64 and on AArch64, where that has the call.
    "read": (0, 63), "readv": (19, 65), "pread64": (17, 67), "write": (1, 64), "writev": (20, 66),
    "close": (3, 57), "dup": (32, 23), "lseek": (8, 62), "fcntl": (72, 25), "flock": (73, 32),
    "stat": (4, None), "fstat": (5, 80), "lstat": (6, None), "newfstatat": (262, 79),
    "statx": (332, 291), "access": (21, None), "faccessat": (269, 48), "getcwd": (79, 17),
    "readlink": (89, None), "readlinkat": (267, 78), "getdents64": (217, 61),
    "mmap": (9, 222), "mprotect": (10, 226), "munmap": (11, 215), "mremap": (25, 216),
    "madvise": (28, 233), "brk": (12, 214),
    "rt_sigaction": (13, 134), "rt_sigprocmask": (14, 135), "rt_sigreturn": (15, 139),
    "sigaltstack": (131, 132), "restart_syscall": (219, 128),
    "futex": (202, 98), "set_robust_list": (273, 99), "rseq": (334, 293),
    "membarrier": (324, 283), "sched_yield": (24, 124), "sched_getaffinity": (204, 123),
    "getcpu": (309, 168), "nanosleep": (35, 101), "clock_nanosleep": (230, 115),
    "poll": (7, None), "ppoll": (271, 73), "select": (23, None), "pselect6": (270, 72),
    "clock_gettime": (228, 113), "clock_getres": (229, 114), "gettimeofday": (96, 169),
    "times": (100, 153), "getrusage": (98, 165), "sysinfo": (99, 179), "uname": (63, 160),
    "getpid": (39, 172), "getppid": (110, 173), "gettid": (186, 178), "getrandom": (318, 278),
    "getuid": (102, 174), "geteuid": (107, 175), "getgid": (104, 176), "getegid": (108, 177),
    "sendto": (44, 206), "recvfrom": (45, 207), "recvmsg": (47, 212),
    "exit": (60, 93), "exit_group": (231, 94),
}
# fmt: on
_OPENAT, _CLONE, _PRLIMIT = (257, 56), (56, 220), (302, 261)
_FIRST_RECENT = 424  # From here on (clone3, openat2...) libc falls back if told "no such call".
_CLONE_THREAD = 0x10000
_ANY_BIT = 0xFFFFFFFF

_LOAD, _IF_EQUAL, _IF_AT_LEAST, _IF_ANY_BIT, _RETURN = 0x20, 0x15, 0x35, 0x45, 0x06
_NUMBER, _ARCHITECTURE, _ARGUMENTS = 0, 4, 16  # Offsets in `struct seccomp_data`.
_ALLOW, _DENY, _UNKNOWN = 0x7FFF0000, 0x50000 | errno.EACCES, 0x50000 | errno.ENOSYS

_Instruction = tuple[int, int, int, int]
"""The operation, how many instructions to skip if true and if false, and the operand."""


def program() -> bytes:
    """The filter as classic BPF; empty on a processor whose call numbers are not listed here."""
    machine = os.uname().machine
    if machine not in ("x86_64", "aarch64"):
        return b""
    column, architecture = (0, _X86_64) if machine == "x86_64" else (1, _AARCH64)
    writing = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC
    numbers = [number for pair in _ALLOWED.values() if (number := pair[column]) is not None]
    code: list[_Instruction] = [
        (_LOAD, 0, 0, _ARCHITECTURE),
        (_IF_EQUAL, 1, 0, architecture),
        (_RETURN, 0, 0, _DENY),
        (_LOAD, 0, 0, _NUMBER),
        (_IF_AT_LEAST, 0, 1, _FIRST_RECENT),
        (_RETURN, 0, 0, _UNKNOWN),
        *_by_argument(_OPENAT[column], 2, [writing], _DENY, otherwise=_ALLOW),
        *_by_argument(_CLONE[column], 0, [_CLONE_THREAD], _ALLOW, otherwise=_DENY),
        *_by_argument(_PRLIMIT[column], 2, [_ANY_BIT, _ANY_BIT], _DENY, otherwise=_ALLOW),
        *((_IF_EQUAL, len(numbers) - index, 0, number) for index, number in enumerate(numbers)),
        (_RETURN, 0, 0, _DENY),
        (_RETURN, 0, 0, _ALLOW),
    ]
    return b"".join(struct.pack("=HBBI", *instruction) for instruction in code)


def _by_argument(
    number: int, argument: int, masks: list[int], verdict: int, otherwise: int
) -> list[_Instruction]:
    """Give `verdict` if the argument has any bit of `masks`: its low word's, then its high's."""
    body: list[_Instruction] = []
    for word, mask in enumerate(masks):
        body += [
            (_LOAD, 0, 0, _ARGUMENTS + 8 * argument + 4 * word),
            (_IF_ANY_BIT, 0, 1, mask),
            (_RETURN, 0, 0, verdict),
        ]
    body.append((_RETURN, 0, 0, otherwise))
    return [(_IF_EQUAL, 0, len(body), number), *body]
