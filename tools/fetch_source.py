"""Prints the path of a source archive or a wheel from PyPI, which it downloads unless it is cached.

It looks where pip is configured to look. `pip download` itself would install the package's build
requirements and run its code. CMake runs this, so it needs only Python's standard library.
"""

import argparse
import configparser
import hashlib
import html
import os
import re
import ssl
import sys
import tempfile
import urllib.request
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import unquote, urljoin, urlsplit


def pip_settings() -> dict[str, str]:
    """From pip's files and variables. Later ones win."""
    chosen = os.environ.get("PIP_CONFIG_FILE", "")
    config = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config")
    folders = ["/etc/xdg/pip", "/etc", f"{Path.home()}/.pip", f"{config}/pip", sys.prefix]
    parser = configparser.RawConfigParser()
    if chosen != os.devnull:
        parser.read([*(Path(folder, "pip.conf") for folder in folders), chosen])
    sections = [name for name in ("global", "install", "download") if parser.has_section(name)]
    pairs = [pair for name in sections for pair in parser.items(name)]
    pairs += [(name[4:], value) for name, value in os.environ.items() if name.startswith("PIP_")]
    return {name.lower().replace("_", "-"): value for name, value in pairs if value}


def places(project: str, settings: dict[str, str]) -> Iterator[str]:
    """The folders and pages that may list the project's files."""
    yield from settings.get("find-links", "").split()
    if settings.get("no-index", "").lower() not in ("1", "true", "yes", "on"):
        indexes = [settings.get("index-url", "https://pypi.org/simple")]
        indexes += settings.get("extra-index-url", "").split()
        yield from (f"{index.rstrip('/')}/{project}/" for index in indexes)


def without_login(place: str) -> str:
    return re.sub(r"(?<=://)[^/]*@", "", place)


def download(place: str, name: str, settings: dict[str, str]) -> bytes:
    """The file of this name that the folder holds, or that the page links to."""
    parts = urlsplit(place)
    folder = Path(unquote(parts.path)).expanduser()
    if parts.scheme in ("", "file") and folder.is_dir():
        return (folder / name).read_bytes()
    page = without_login(place) if parts.scheme else folder.resolve().as_uri()
    logins = urllib.request.HTTPPasswordMgrWithPriorAuth()
    if parts.username:
        user, password = unquote(parts.username), unquote(parts.password or "")
        logins.add_password(None, urljoin(page, "/"), user, password, is_authenticated=True)
    proxy = settings.get("proxy")
    opener = urllib.request.build_opener(
        urllib.request.HTTPBasicAuthHandler(logins),
        urllib.request.HTTPSHandler(
            context=ssl.create_default_context(cafile=settings.get("cert"))
        ),
        urllib.request.ProxyHandler({"http": proxy, "https": proxy} if proxy else None),
    )
    with opener.open(page, timeout=120) as listing:
        links = re.findall(r"""href=["']([^"'#]*)""", listing.read().decode(errors="replace"))
        urls = [urljoin(listing.url, html.unescape(link)) for link in links]
    for url in urls:
        if urlsplit(url).path.endswith(f"/{name}"):
            with opener.open(url, timeout=120) as archive:
                return bytes(archive.read())
    raise FileNotFoundError("it is not listed")


def fetch(project: str, version: str, sha256: str, wheel: str | None = None) -> Path:
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "plait" / "sources"
    path = cache / f"{project}-{version}.tar.gz"
    if wheel:
        path = cache / f"{project.replace('-', '_')}-{version}-{wheel}.whl"
    if path.exists() and hashlib.sha256(path.read_bytes()).hexdigest() == sha256:
        return path
    settings = pip_settings()
    failures = ""
    for place in places(project, settings):
        try:
            content = download(place, path.name, settings)
        except OSError as error:
            failures += f"  {without_login(place)}: {error}\n"
            continue
        if (found := hashlib.sha256(content).hexdigest()) != sha256:
            failures += f"  {without_login(place)}: expected SHA-256 {sha256}, but got {found}\n"
            continue
        cache.mkdir(parents=True, exist_ok=True)
        # Another build may be reading the cache.
        with tempfile.NamedTemporaryFile(dir=cache, delete=False) as file:
            file.write(content)
        return Path(file.name).replace(path)
    sys.exit(f"Could not fetch {path.name}.\n{failures}To build offline, put it in {cache}.")


if __name__ == "__main__":
    command_line = argparse.ArgumentParser(description=__doc__)
    for argument in ("project", "version", "sha256"):
        command_line.add_argument(argument)
    command_line.add_argument("--wheel", help="its tags, such as py3-none-any")
    print(fetch(**vars(command_line.parse_args())))
