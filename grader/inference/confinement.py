"""What a forked worker on Linux gives up before it reads the first byte of a submission."""

import ctypes
import errno
import os
import resource
import signal
import site
import struct
import sys
import sysconfig
from dataclasses import dataclass
from pathlib import Path

from grader.inference import landlock, seccomp
from grader.inference.job import Job
from grader.limits import Limits

_SET_PARENT_DEATH_SIGNAL, _SET_SECCOMP, _SET_NO_NEW_PRIVILEGES = 1, 22, 38
_SECCOMP_FILTER = 2
_SYSTEM = ("/usr/lib", "/usr/lib64", "/lib", "/lib64", "/etc/ld.so.cache")
_MACHINE = ("/dev/urandom", "/proc/cpuinfo", "/sys/devices/system/cpu")
_OWN_COMMAND = Path("/proc/self/cmdline")  # TensorFlow aborts without this, or /dev/urandom.

_prctl = ctypes.CDLL(None, use_errno=True).prctl
_prctl.argtypes = [ctypes.c_int, *[ctypes.c_ulong] * 4]


@dataclass(frozen=True)
class Confinement:
    """Worked out once, in the fork server, and applied in each child."""

    libraries: tuple[Path, ...]
    filter: bytes

    @classmethod
    def prepare(cls) -> "Confinement":
        return cls(_libraries(), seccomp.program())

    def apply(self, job: Job) -> None:
        _limit(job.limits)
        landlock.checked(_prctl(_SET_NO_NEW_PRIVILEGES, 1, 0, 0, 0))
        landlock.allow_only_reading([*self.libraries, _OWN_COMMAND, *filter(None, job.paths)])
        if self.filter:
            self._filter_system_calls()

    def _filter_system_calls(self) -> None:
        code = ctypes.create_string_buffer(self.filter)
        header = struct.pack("HP", len(self.filter) // 8, ctypes.addressof(code))
        program = ctypes.create_string_buffer(header)
        result = _prctl(_SET_SECCOMP, _SECCOMP_FILTER, ctypes.addressof(program), 0, 0)
        if ctypes.get_errno() != errno.EINVAL:  # That is the answer of a kernel without seccomp.
            landlock.checked(result)


def die_with(parent: int) -> None:
    landlock.checked(_prctl(_SET_PARENT_DEATH_SIGNAL, signal.SIGKILL, 0, 0, 0))
    if os.getppid() != parent:
        os._exit(1)


def _limit(limits: Limits) -> None:
    pages = int(Path("/proc/self/statm").read_bytes().split()[5])
    for kind, value in (
        (resource.RLIMIT_DATA, pages * resource.getpagesize() + (limits.memory_mb << 20)),
        (resource.RLIMIT_CPU, limits.cpu_seconds + 1),  # The watchdog normally comes first.
        (resource.RLIMIT_FSIZE, 0),
        (resource.RLIMIT_CORE, 0),
    ):
        ceiling = resource.getrlimit(kind)[1]
        allowed = value if ceiling == resource.RLIM_INFINITY else min(value, ceiling)
        resource.setrlimit(kind, (allowed, allowed))


def _libraries() -> tuple[Path, ...]:
    """Where code may still be imported from.

    Not all of `sys.path`, nor all of the prefix: an editable install puts the whole course on the
    first, and `python -m venv .` makes it the second.
    """
    packages = [module for name, module in sys.modules.items() if "." not in name]
    names = [
        *_SYSTEM,
        *_MACHINE,
        sysconfig.get_path("stdlib"),
        sysconfig.get_config_var("DESTSHARED") or "",
        f"{sys.base_prefix}/lib",
        *site.getsitepackages(),
        site.getusersitepackages() if site.ENABLE_USER_SITE else "",
        *(folder for module in packages for folder in vars(module).get("__path__", ())),
    ]
    paths = {Path(name).resolve() for name in names if name and Path(name).exists()}
    return tuple(path for path in paths if paths.isdisjoint(path.parents))
