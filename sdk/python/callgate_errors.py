"""Reports a hook's exception: the author's lines, and the remedy for what a plugin cannot do."""

import sys
from collections.abc import Iterator
from types import TracebackType
from typing import Any

from callgate import stop

_USE_LOOKUPS = (
    "A plugin has no network. Name the service under `services` in the plugin's policy entry, and use a "
    "lookup: call.get(service, path) or call.post(service, path, body)"
)
_IMPORT_EARLY = (
    "A running plugin has no files to import from. Install the module in the active virtual environment, "
    "and import it at the top of policy.py, so that the build includes it"
)
_READ_EARLY = (
    "A running plugin has no files. Name the file under `data` in the plugin's policy entry, or read it "
    "(or call the package that reads it) at the top of policy.py, which runs in the build"
)
_NETWORK_EVENTS = frozenset(
    {"socket.__new__", "socket.getaddrinfo", "socket.gethostbyaddr", "socket.gethostbyname"}
    | {"socket.getnameinfo", "http.client.connect", "urllib.Request"}
)
_MAX_CAUSES = 8


def refuse_network(event: str, arguments: tuple[Any, ...]) -> None:
    """An audit hook that stops a connection, which the sandbox would end without a line or a remedy."""
    if event in _NETWORK_EVENTS:
        if event == "urllib.Request" and arguments[0].startswith(("data:", "file:")):
            return
        stop(RuntimeError(_USE_LOOKUPS))


def explain(error: BaseException) -> str:
    """Returns the exception's message, with the remedy if it or one of its causes has one."""
    remedy = next(filter(None, map(_remedy, _chain(error))), None)
    message = f"{type(error).__name__}: {error}"
    return f"{message}. {remedy}" if remedy else message


def log_frames(error: BaseException) -> None:
    """Logs the exception's frames, innermost first and without the SDK's."""
    lines = []
    entry: TracebackType | None = error.__traceback__
    while entry:
        code = entry.tb_frame.f_code
        # The build sees each folder of the import path under a short name, such as /0 for the project.
        file = code.co_filename.split("/", 2)[-1]
        if not file.startswith(("callgate.py", "callgate_", "<frozen importlib")):
            lines.append(f"at {code.co_name} ({file}:{entry.tb_lineno})")
        entry = entry.tb_next
    for line in reversed(lines):
        print(line, file=sys.stderr)


def _remedy(error: BaseException) -> str | None:
    # Python is built without TLS here, so these fail before any socket is opened.
    if isinstance(error, ImportError | AttributeError) and error.name in ("_ssl", "HTTPSConnection"):
        return _USE_LOOKUPS
    if isinstance(error, ImportError):
        return _IMPORT_EARLY
    return _READ_EARLY if isinstance(error, FileNotFoundError) else None


def _chain(error: BaseException) -> Iterator[BaseException]:
    for _ in range(_MAX_CAUSES):
        yield error
        if (cause := error.__cause__ or error.__context__) is None:
            return
        error = cause
