"""usage: python -m plait.compat [SCRIPT | -m MODULE | -c CODE] [ARGUMENTS]

Runs a program as Python does, with plait in place of torch and torchvision. Without a program it
starts an interactive prompt, or runs what comes on standard input.
"""

import code
import os
import runpy
import sys
import types
from typing import Any, NoReturn

from plait import compat


def _fail(message: str) -> NoReturn:
    print(f"plait.compat: {message}\n{__doc__.splitlines()[0]}", file=sys.stderr)
    sys.exit(2)


def _fresh_main() -> dict[str, Any]:
    """Pickles and spawned processes find the program's classes in `__main__`, even at exit."""
    sys.modules["plait.compat.__main__"] = sys.modules["__main__"]
    main = sys.modules["__main__"] = types.ModuleType("__main__")
    return vars(main)


def _search_first(folder: str) -> None:
    """Replaces the working directory, which `python -m` has put at the front of the path."""
    if not sys.flags.safe_path:
        sys.path[1] = folder


def _run_script(path: str) -> None:
    if os.path.isdir(path) or path.endswith((".zip", ".pyz", ".pyc")):
        runpy.run_path(path, run_name="__main__")
        return
    try:
        with open(path, "rb") as file:
            source = file.read()
    except OSError as error:
        _fail(f"cannot open {path!r}: {error.strerror}")
    _search_first(os.path.dirname(os.path.realpath(path)))
    namespace = _fresh_main()
    namespace.update(__file__=os.path.abspath(path), __cached__=None)
    exec(compile(source, namespace["__file__"], "exec"), namespace)


def _run(arguments: list[str]) -> None:
    match arguments:
        case ["-h" | "--help", *_]:
            print(__doc__)
        case ["-m" | "-c" as option]:
            _fail(f"expected an argument after {option}")
        case ["-m", module, *rest]:
            sys.argv[:] = ["-m", *rest]
            _fresh_main()
            runpy._run_module_as_main(module)  # type: ignore[attr-defined]
        case ["-c", source, *rest]:
            sys.argv[:] = ["-c", *rest]
            _search_first("")
            exec(compile(source, "<string>", "exec"), _fresh_main())
        case [] if sys.stdin.isatty():
            code.interact("torch and torchvision are plait", local=_fresh_main())
        case [] | ["-", *_]:
            sys.argv[:] = arguments or [""]
            exec(compile(sys.stdin.buffer.read(), "<stdin>", "exec"), _fresh_main())
        case [option, *rest] if option[:2] in ("-m", "-c"):
            _run([option[:2], option[2:], *rest])
        case [option, *_] if option.startswith("-"):
            _fail(f"expected a script, -m or -c, but got {option}; Python's own options go first")
        case [script, *_]:
            sys.argv[:] = arguments
            _run_script(script)


if __name__ == "__main__":
    compat.enable()
    _run(sys.argv[1:])
