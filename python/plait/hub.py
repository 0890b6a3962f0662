"""Published weights, in a cache that is shared with PyTorch, and models from a `hubconf.py`."""

from __future__ import annotations

import builtins
import contextlib
import hashlib
import importlib.util
import os
import re
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from types import ModuleType
from typing import Any
from urllib.parse import urlparse as urlparse  # timm imports it from here

from plait import serialization
from plait._downloads import download

__all__ = [
    "download_url_to_file",
    "get_dir",
    "help",
    "list",
    "load",
    "load_state_dict_from_url",
    "set_dir",
]

# Finds the start of the SHA-256 hash in a name such as "resnet18-f37072fd.pth".
HASH_REGEX = re.compile(r"-([a-f0-9]*)\.")

_Location = str | os.PathLike[str]

_chosen_dir: str | None = None


def _get_torch_home() -> str:
    caches = os.environ.get("XDG_CACHE_HOME", "~/.cache")
    return os.path.expanduser(os.environ.get("TORCH_HOME", os.path.join(caches, "torch")))


def get_dir() -> str:
    """The cache: what `set_dir` chose, or else `hub` in `$TORCH_HOME`.

    Without that variable it is `torch/hub` in `$XDG_CACHE_HOME`, or in `~/.cache`.
    """
    return os.path.join(_get_torch_home(), "hub") if _chosen_dir is None else _chosen_dir


def set_dir(d: _Location) -> None:
    """Makes the folder `d` this process's cache."""
    global _chosen_dir  # noqa: PLW0603
    _chosen_dir = os.path.expanduser(d)


def download_url_to_file(
    url: str, dst: _Location, hash_prefix: str | None = None, progress: bool = True
) -> None:
    """Fetches `url` to the path `dst`. Its SHA-256 hash must start with `hash_prefix`.

    A failed transfer or a wrong hash is a RuntimeError, and leaves `dst` as it was.
    """

    def check(draft: Path) -> None:
        if hash_prefix is None:
            return
        with draft.open("rb") as file:
            actual = hashlib.file_digest(file, "sha256").hexdigest()
        if not actual.startswith(hash_prefix.lower()):
            raise RuntimeError(
                f"invalid hash value: expected a SHA-256 hash that starts with {hash_prefix} for "
                f"{url}, but got {actual}"
            )

    path = Path(dst).expanduser()
    if not path.parent.is_dir():
        raise FileNotFoundError(f"download_url_to_file: there is no folder {path.parent}")
    download(url, path, check, progress)


def load_state_dict_from_url(
    url: str,
    model_dir: _Location | None = None,
    map_location: serialization._MapLocation = None,
    progress: bool = True,
    check_hash: bool = False,
    file_name: str | None = None,
    weights_only: bool = False,
) -> Any:
    """`plait.load` of the file at `url`, which is fetched unless `model_dir` has it.

    `model_dir` is by default `checkpoints` in `get_dir()`. With `check_hash`, the file's name must
    end in `-<start of its SHA-256 hash>.<suffix>`, and a download must have that hash.
    `weights_only` makes no difference, as no code in the file is ever run.
    """
    name = file_name or os.path.basename(urlparse(url).path)
    if name in ("", ".", ".."):
        raise ValueError(f"load_state_dict_from_url: expected a file_name, as {url} ends in none")
    path = Path(Path(get_dir(), "checkpoints") if model_dir is None else model_dir, name)
    if not path.exists():
        hash_prefix = _hash_in(name) if check_hash else None
        path.parent.mkdir(parents=True, exist_ok=True)
        download_url_to_file(url, path, hash_prefix, progress)
    return serialization.load(path, map_location, weights_only=weights_only)


def _hash_in(name: str) -> str:
    found = HASH_REGEX.search(name)
    if not (found and found[1]):
        raise ValueError(
            "load_state_dict_from_url: check_hash expects a name such as model-f37072fd.pth, which "
            f"holds the start of a hash, but got {name}"
        )
    return found[1]


def load(
    repo_or_dir: _Location, model: str, *args: Any, source: str = "github", **kwargs: Any
) -> Any:
    """Runs `hubconf.py` in a folder, and calls its function `model` with the other arguments.

    `source` must be "local". A folder is read anew each time and is trusted, so PyTorch's
    `force_reload`, `trust_repo`, `skip_validation` and `verbose` have nothing to decide.
    """
    for option in ("force_reload", "trust_repo", "skip_validation", "verbose"):
        kwargs.pop(option, None)
    with _hubconf("load", repo_or_dir, source) as hubconf:
        return _entry("load", hubconf, model)(*args, **kwargs)


def list(github: _Location, *, source: str = "github") -> builtins.list[str]:
    """The names of the public functions in a folder's `hubconf.py`. `source` must be "local"."""
    with _hubconf("list", github, source) as hubconf:
        return _entries(hubconf)


def help(github: _Location, model: str, *, source: str = "github") -> str | None:
    """The docstring of a function in a folder's `hubconf.py`. `source` must be "local"."""
    with _hubconf("help", github, source) as hubconf:
        return _entry("help", hubconf, model).__doc__


@contextlib.contextmanager
def _hubconf(op: str, folder: _Location, source: str) -> Iterator[ModuleType]:
    """While it is in use, the modules beside it can be imported."""
    if source == "github":
        raise NotImplementedError(
            f"hub.{op}: plait fetches no code from GitHub; clone {folder}, and pass that folder "
            "with source='local'"
        )
    if source != "local":
        raise ValueError(f"hub.{op}: expected the source 'local', but got {source!r}")
    path = Path(folder, "hubconf.py").expanduser().absolute()
    if not path.is_file():
        raise FileNotFoundError(f"hub.{op}: expected a hubconf.py in {path.parent}, but found none")
    spec = importlib.util.spec_from_file_location("hubconf", path)
    assert spec and spec.loader
    hubconf = importlib.util.module_from_spec(spec)
    sys.path.insert(0, str(path.parent))
    try:
        spec.loader.exec_module(hubconf)
        needed = getattr(hubconf, "dependencies", None) or ()
        if missing := [name for name in needed if importlib.util.find_spec(name) is None]:
            raise RuntimeError(f"hub.{op}: {path} needs the missing {', '.join(missing)}")
        yield hubconf
    finally:
        sys.path.remove(str(path.parent))


def _entries(hubconf: ModuleType) -> builtins.list[str]:
    members = sorted(vars(hubconf).items())
    return [name for name, value in members if callable(value) and not name.startswith("_")]


def _entry(op: str, hubconf: ModuleType, name: str) -> Callable[..., Any]:
    entry: Callable[..., Any] | None = getattr(hubconf, name, None)
    if not callable(entry):
        raise RuntimeError(
            f"hub.{op}: expected one of {', '.join(_entries(hubconf))} from {hubconf.__file__}, "
            f"but got {name!r}"
        )
    return entry
