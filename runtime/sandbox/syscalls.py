"""The system calls that a sandbox may not make, as a seccomp filter.

With no way to make a link or a pipe, nothing can be swapped in under a tool that reads the chat's folder from
outside. The rest would hold memory that no process is charged for, or reach the kernel's keys.
"""

import errno
import struct

# By machine: the architecture's audit number, and the calls. In order: symlink, symlinkat, mknod, mknodat,
# add_key, request_key and keyctl; then memfd_create, shmget, msgget, memfd_secret and io_uring_setup.
_MACHINES = {
    "x86_64": (0xC000003E, (88, 266, 133, 259, 248, 249, 250), (319, 29, 68, 447, 425)),
    "aarch64": (0xC00000B7, (36, 33, 217, 218, 219), (279, 194, 186, 447, 425)),
}
_LOAD, _IF_EQUAL, _IF_AT_LEAST, _RETURN = 0x20, 0x15, 0x35, 0x06
_NUMBER, _ARCHITECTURE = 0, 4
_ALLOW, _FAIL, _KILL = 0x7FFF0000, 0x00050000, 0x80000000
# The x32 ABI has other numbers for the same calls.
_X32 = 0x40000000


def program(machine: str) -> bytes | None:
    """None for a machine whose numbers we do not know."""
    if machine not in _MACHINES:
        return None
    architecture, forbidden, absent = _MACHINES[machine]
    # Programs fall back on something else where a call seems not to exist.
    errors = dict.fromkeys(forbidden, errno.EPERM) | dict.fromkeys(absent, errno.ENOSYS)
    steps = [
        *((_LOAD, 0, 0, _ARCHITECTURE), (_IF_EQUAL, 1, 0, architecture), (_RETURN, 0, 0, _KILL)),
        *((_LOAD, 0, 0, _NUMBER), (_IF_AT_LEAST, 0, 1, _X32), (_RETURN, 0, 0, _KILL)),
    ]
    for number, error in errors.items():
        steps += [(_IF_EQUAL, 0, 1, number), (_RETURN, 0, 0, _FAIL | error)]
    return b"".join(struct.pack("HBBI", *step) for step in [*steps, (_RETURN, 0, 0, _ALLOW)])
