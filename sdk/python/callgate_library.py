"""Keeps modules and time zones in the built component, because a running plugin has no files.

Everything here but `_Importer` and `_open_zone` runs in the build, while the files are still there.
"""

import ast
import importlib
import io
import marshal
import os
import sys
import warnings
import zlib
import zoneinfo
from collections.abc import Iterator, Sequence
from contextlib import suppress
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import find_spec
from types import ModuleType

# The standard library imports these on first use. Imported in the build, they cost a call nothing.
_OFTEN_USED = ("_strptime", "encodings.ascii", "encodings.idna", "encodings.latin_1", "encodings.punycode")
# These need a screen, a terminal, a process or a C library that a plugin lacks.
_UNUSABLE = frozenset(
    {"__phello__", "_pyrepl", "antigravity", "ctypes", "curses", "ensurepip", "idlelib", "pydoc_data"}
    | {"test", "tkinter", "turtle", "turtledemo", "venv"}
)
# Bounds what other packages' unimported modules add to the build's time and the component's size.
_MAX_PACKAGE_SOURCE_BYTES = 8 << 20

_STANDARD_LIBRARY = os.path.dirname(ast.__file__)
_PROJECT = os.path.dirname(__file__)

_modules: dict[str, tuple[str, bytes]] = {}
"""Each module's path and compressed code, by its name."""
_zones: dict[str, bytes] = {}


def keep_zones() -> None:
    """Makes `zoneinfo` use a copy of the building system's zones, or else of the `tzdata` package's."""
    # The build command puts the system's folder of zones on the path.
    folders = list(sys.path)
    if (tzdata := find_spec("tzdata")) and tzdata.origin:
        folders.append(os.path.join(os.path.dirname(tzdata.origin), "zoneinfo"))
    if root := next((folder for folder in folders if os.path.isfile(f"{folder}/Etc/UTC")), None):
        _read_zones(root)
    vars(sys.modules["zoneinfo._common"])["load_tzdata"] = _open_zone
    zoneinfo.available_timezones = lambda: set(_zones)
    zoneinfo.reset_tzpath(())


def keep_modules() -> None:
    """Keeps what the plugin may import later. Call this once the policy is imported."""
    for name in (*_OFTEN_USED, *_imports_in_functions()):
        # The function may never run, or may expect the failure. If it matters, it fails again in the call.
        with suppress(Exception):
            importlib.import_module(name)
    for name, path in _modules_in(_STANDARD_LIBRARY, "", nested=True):
        # This level leaves out docstrings, which the standard library does not need.
        _keep(name, path, optimize=2)
    room = _MAX_PACKAGE_SOURCE_BYTES
    for size, name, path in sorted((os.path.getsize(path), name, path) for name, path in _package_modules()):
        room -= size
        if room >= 0:
            _keep(name, path)
    sys.meta_path.insert(sys.meta_path.index(PathFinder), _Importer())


class _Importer:
    """Imports the modules that the build kept."""

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name not in _modules:
            return None
        file = _modules[name][0]
        spec = ModuleSpec(name, self, origin=file)  # type: ignore[arg-type]
        spec.has_location = True
        if file.endswith("/__init__.py"):
            spec.submodule_search_locations = [os.path.dirname(file)]
        return spec

    def create_module(self, spec: ModuleSpec) -> None:
        """Leaves it to Python to make the module."""

    def exec_module(self, module: ModuleType) -> None:
        exec(marshal.loads(zlib.decompress(_modules[module.__name__][1])), vars(module))


def _open_zone(key: str) -> io.BytesIO:
    if key in _zones:
        return io.BytesIO(zlib.decompress(_zones[key]))
    remedy = "" if _zones else ". The build found no zones: run `pip install tzdata`, and build again"
    raise zoneinfo.ZoneInfoNotFoundError(f"No time zone found with key {key}{remedy}")


def _read_zones(root: str) -> None:
    # Many names are links to one zone, and share its bytes.
    distinct: dict[bytes, bytes] = {}
    for folder, folders, files in os.walk(root):
        folders[:] = set(folders) - {"posix", "right"}
        for name in set(files) - {"localtime", "posixrules"}:
            with suppress(OSError), open(f"{folder}/{name}", "rb") as file:
                if (data := file.read()).startswith(b"TZif"):
                    packed = zlib.compress(data)
                    _zones[os.path.relpath(file.name, root)] = distinct.setdefault(packed, packed)


def _imports_in_functions() -> Iterator[str]:
    """Yields what the project's own modules import in functions, also as those imports add modules."""
    seen = {__name__}
    while names := [name for name in list(sys.modules) if name not in seen]:
        seen.update(names)
        for name in names:
            module = sys.modules.get(name)
            if not (path := _attribute(module, "__file__")) or not path.startswith(f"{_PROJECT}/"):
                continue
            with suppress(OSError, SyntaxError, ValueError):
                yield from _imports_in(_parse(path), _attribute(module, "__package__"))


def _imports_in(tree: ast.AST, package: str) -> Iterator[str]:
    for function in ast.walk(tree):
        if isinstance(function, ast.FunctionDef | ast.AsyncFunctionDef):
            for node in ast.walk(function):
                if isinstance(node, ast.Import):
                    yield from (alias.name for alias in node.names)
                elif isinstance(node, ast.ImportFrom):
                    parents = package.rsplit(".", node.level - 1)[:1] if node.level else []
                    parent = ".".join(filter(None, [*parents, node.module]))
                    # Each name may be a submodule. Where it is not, its parent is still imported.
                    yield from (f"{parent}.{alias.name}" for alias in node.names)


def _package_modules() -> Iterator[tuple[str, str]]:
    """Yields the modules that lie directly in an imported package, outside the standard library."""
    for name, module in list(sys.modules.items()):
        path = _attribute(module, "__file__")
        if path.endswith("/__init__.py") and not path.startswith(f"{_STANDARD_LIBRARY}/"):
            yield from _modules_in(os.path.dirname(path), f"{name}.", nested=False)


def _modules_in(folder: str, prefix: str, *, nested: bool) -> Iterator[tuple[str, str]]:
    """Yields the name and path of each module in a folder that is not imported yet."""
    for entry in sorted(os.listdir(folder)):
        name, path = prefix + entry.removesuffix(".py"), f"{folder}/{entry}"
        if name in _UNUSABLE or entry in ("__init__.py", "__main__.py"):
            continue
        if nested and os.path.isfile(f"{path}/__init__.py"):
            yield from _modules_in(path, f"{name}.", nested=True)
            path += "/__init__.py"
        if path.endswith(".py") and name not in sys.modules:
            yield name, path


def _keep(name: str, path: str, optimize: int = 0) -> None:
    # A package may carry files for other versions of Python, which it never imports.
    with suppress(SyntaxError), warnings.catch_warnings(action="ignore"), open(path, "rb") as file:
        code = compile(file.read(), path, "exec", dont_inherit=True, optimize=optimize)
        _modules[name] = path, zlib.compress(marshal.dumps(code))


def _parse(path: str) -> ast.AST:
    with open(path, "rb") as file:
        return ast.parse(file.read())


def _attribute(module: object, name: str) -> str:
    # Not `getattr`, which would wake a package that loads its members on first use.
    return str(vars(module).get(name) or "") if isinstance(module, ModuleType) else ""
