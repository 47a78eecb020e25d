"""Run as a program: `deepphasecut`, with all of its modules imported, under the rules of Windows.

Only the package's own modules lose the POSIX names. The libraries would take other branches there.
"""

import builtins
import importlib
import os
import pkgutil
import sys
from types import SimpleNamespace

import psutil

MODULES = {"fcntl", "grp", "posix", "pty", "pwd", "resource", "syslog", "termios", "tty"}
SIGNALS = {"SIGABRT", "SIGFPE", "SIGILL", "SIGINT", "SIGSEGV", "SIGTERM", "SIG_DFL", "SIG_IGN"}
FUNCTIONS = (
    *(
        "fork",
        "killpg",
        "setsid",
        "getsid",
        "getpg",
        "setpg",
        "getuid",
        "geteuid",
        "getgid",
        "getegid",
        "chown",
    ),
    *("register_at_fork", "sched_", "nice", "uname", "sysconf", "getloadavg", "statvfs", "mkfifo", "fchmod"),
    *(
        "posix_",
        "pread",
        "pwrite",
        "fdatasync",
        "lockf",
        "O_DIRECTORY",
        "O_NOFOLLOW",
        "O_NONBLOCK",
        "O_CLOEXEC",
    ),
    *("alarm", "pause", "pthread_", "setitimer", "sigwait", "siginterrupt"),
)
usual_import = builtins.__import__


def exists(name):
    return name in SIGNALS if name.startswith("SIG") else not name.startswith(FUNCTIONS)


def import_without_posix(name, globals=None, *rest, **named):
    module = usual_import(name, globals, *rest, **named)
    if not (globals or {}).get("__name__", "").startswith("deepphasecut"):
        return module
    if name in MODULES:
        raise ModuleNotFoundError(f"No module named {name!r}")
    if name in ("os", "signal"):
        return SimpleNamespace(**{key: value for key, value in vars(module).items() if exists(key)})
    if name == "sys":
        return SimpleNamespace(**vars(module) | {"platform": "win32"})
    return module


def refuse_open_files(event, arguments):
    if event in ("os.rename", "os.remove"):
        paths = {os.path.realpath(path) for path in arguments[: 1 + (event == "os.rename")]}
        if paths & {file.path for file in psutil.Process().open_files()}:
            raise PermissionError(13, "The file is being used by a process", arguments[0])


if __name__ == "__main__":
    builtins.__import__ = import_without_posix
    package = importlib.import_module("deepphasecut")
    for found in pkgutil.walk_packages(package.__path__, "deepphasecut."):
        if found.name != "deepphasecut.__main__":
            importlib.import_module(found.name)
    sys.stdout.reconfigure(encoding="cp1252", errors="strict")  # as when it goes to a file
    sys.addaudithook(refuse_open_files)
    importlib.import_module("deepphasecut.__main__")
