"""Landlock: the only files that a process may open from now on. It needs no privileges."""

import ctypes
import os
import stat
import struct
from collections.abc import Iterable
from pathlib import Path

_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446  # The same on every architecture.
_ASK_VERSION = 1
_PATH_BENEATH = 1
_READ_FILE, _READ_DIR = 1 << 2, 1 << 3

_libc = ctypes.CDLL(None, use_errno=True)


def checked(result: int) -> int:
    """The result of a C call, or the OSError that it stands for."""
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


def version() -> int:
    """The kernel's Landlock version; 0 where there is none."""
    return max(0, int(_libc.syscall(_CREATE_RULESET, None, ctypes.c_size_t(0), _ASK_VERSION)))


def allow_only_reading(paths: Iterable[Path]) -> None:
    """Deny all that this kernel's Landlock can deny, except reading beneath `paths`."""
    if not (abi := version()):
        return
    file_rights = {1: 13, 2: 14, 3: 15, 4: 15}.get(abi, 16)
    tcp = 0b11 if abi >= 4 else 0
    signals_and_abstract_sockets = 0b11 if abi >= 6 else 0
    handled = struct.pack("=QQQ", (1 << file_rights) - 1, tcp, signals_and_abstract_sockets)
    ruleset = checked(_libc.syscall(_CREATE_RULESET, handled, ctypes.c_size_t(len(handled)), 0))
    for path in paths:
        # Never closed: a file in /proc that nobody holds may come back as another, with no rule.
        target = os.open(path, os.O_PATH)
        rights = _READ_FILE | (_READ_DIR if stat.S_ISDIR(os.fstat(target).st_mode) else 0)
        rule = struct.pack("=Qi", rights, target)
        checked(_libc.syscall(_ADD_RULE, ruleset, _PATH_BENEATH, rule, 0))
    checked(_libc.syscall(_RESTRICT_SELF, ruleset, 0))
    os.close(ruleset)
