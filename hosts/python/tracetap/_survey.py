"""Finds a module's functions, without importing it or running any of the program's code."""

import gc
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from types import CodeType, FunctionType, ModuleType
else:
    FunctionType = type(lambda: None)
    CodeType = type((lambda: None).__code__)
    ModuleType = type(sys)

_WRAPPERS = (staticmethod, classmethod, property)
_DEEPEST = 4
# What the compiler has to say of a file that we read is not for the program's standard error.
_OUR_FILE = "<tracetap>"
_IGNORE_OUR_WARNINGS = ("ignore", None, Warning, _OUR_FILE, 0)


def loaded_modules() -> list[str]:
    return [name for name in list(sys.modules) if type(name) is str]


def functions(module: str, reads_source: bool) -> list[tuple[str, str]] | None:
    """Each function's name and qualified name; or None if there is no such module."""
    members = _members(sys.modules.get(module))
    codes = list(_loaded_code(members, module, _DEEPEST))
    path = _source(module, members) if reads_source else None
    if path is not None:
        codes += _compiled(path)
    elif not members and module not in sys.stdlib_module_names:
        return None
    return list({(code.co_name, code.co_qualname) for outer in codes for code in _nested(outer)})


def runs_as_main(module: str) -> bool:
    """Whether it is the program's script, which has not been imported under that name too."""
    path = None if module in sys.modules else _source(module, {})
    if path is None or path.endswith("/__init__.py"):
        return False
    script = _source("__main__", _members(sys.modules.get("__main__")))
    if script is None:
        return ("-m", module) in zip(sys.orig_argv, sys.orig_argv[1:], strict=False)
    return os.path.realpath(script) == os.path.realpath(path)


def neighbours(module: str) -> list[str]:
    """The modules that a name may be a slip for."""
    package, dot, _ = module.rpartition(".")
    names = [*loaded_modules(), *sys.stdlib_module_names]
    for folder in _folders(package):
        try:
            files = os.listdir(folder)
        except OSError:
            continue
        names += [
            package + dot + file.partition(".")[0]
            for file in files
            if file.endswith(".py") or "." not in file
        ]
    # One that is there, and has no source to read, is no slip.
    return [] if module in names else names


def _members(owner: object) -> dict[str, object]:
    """What a module or class holds, whatever its own class does to attributes."""
    for kind in (ModuleType, type):
        if issubclass(type(owner), kind):
            return dict(vars(kind)["__dict__"].__get__(owner))
    return {}


def _loaded_code(members: dict[str, object], module: str, depth: int) -> "Iterator[CodeType]":
    for member in members.values():
        is_wrapper = any(type(member) is wrapper for wrapper in _WRAPPERS)
        for found in gc.get_referents(member) if is_wrapper else [member]:
            if type(found) is FunctionType:
                if _is(dict.get(found.__globals__, "__name__"), module):
                    yield found.__code__
            elif depth and issubclass(type(found), type):
                inner = _members(found)
                if _is(inner.get("__module__"), module):
                    yield from _loaded_code(inner, module, depth - 1)


def _is(name: object, module: str) -> bool:
    """In a worker of `multiprocessing` the script may have another name."""
    return type(name) is str and ("__main__" if name == "__mp_main__" else name) == module


def _nested(code: CodeType) -> "Iterator[CodeType]":
    yield code
    for constant in code.co_consts:
        if type(constant) is CodeType:
            yield from _nested(constant)


def _folders(package: str) -> list[str]:
    """Where a package's modules may be. At start-up the script's folder is not yet on the path."""
    loaded = _members(sys.modules.get(package)).get("__path__")
    if type(loaded) is list:
        return [folder for folder in loaded if type(folder) is str]
    roots = [os.path.dirname(os.path.realpath(script)) for script in sys.argv[:1]] + [".", *sys.path]
    return [os.path.join(root or ".", *package.split(".")) for root in roots if type(root) is str]


def _source(module: str, members: dict[str, object]) -> str | None:
    path = members.get("__file__")
    package, _, name = module.rpartition(".")
    if type(path) is str:
        paths = [path] if path.endswith(".py") or module == "__main__" else []
    elif module == "__main__":
        paths = sys.argv[:1]
    else:
        places = [os.path.join(folder, name) for folder in _folders(package)]
        paths = [place + ending for place in places for ending in ("/__init__.py", ".py")]
    return next(filter(os.path.isfile, paths), None)


def _compiled(path: str) -> list[CodeType]:
    filters = (sys.modules.get("warnings") or sys.modules["_warnings"]).filters
    try:
        with open(path, "rb") as file:
            filters.insert(0, _IGNORE_OUR_WARNINGS)
            try:
                return [compile(file.read(), _OUR_FILE, "exec", dont_inherit=True)]
            finally:
                filters.remove(_IGNORE_OUR_WARNINGS)
    except (OSError, SyntaxError, ValueError, RecursionError):
        return []
