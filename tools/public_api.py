"""Records the promised API in tests/data, and refuses to drop any of it.

Promised is what the manual and the examples show, and what PyTorch defines. An API is a set of
facts about each name, and a compatible change only adds facts.
"""

import argparse
import functools
import re
import sys
from pathlib import Path

import cpp_api
import python_api

ROOT = Path(__file__).resolve().parents[1]
LANGUAGES = {"python": python_api.everything, "cpp": cpp_api.everything}
# They list or explain what is inside, and promise nothing.
NOT_THE_MANUAL = ("architecture.md", "names.md")
PAGES_ON_CPP = ("cpp.md", "plugins.md")

Api = dict[str, set[str]]


def words_shown(language: str) -> set[str]:
    """Those in the code of the manual and of the examples."""
    pages = [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]
    examples = (ROOT / "examples").glob("*.py" if language == "python" else "*/*.cpp")
    comment = r'(?s:""".*?""")|#.*' if language == "python" else r"//.*"
    code = [re.sub(comment, "", path.read_text(encoding="utf-8")) for path in examples]
    for page in (page for page in pages if page.name not in NOT_THE_MANUAL):
        text = page.read_text(encoding="utf-8")
        code += re.findall(rf"^```{language}\n(.*?)^```", text, re.M | re.S)
        spans = re.findall(r"`([^`]+)`", re.sub(r"^```.*?^```", "", text, flags=re.M | re.S))
        is_on_cpp = page.name in PAGES_ON_CPP
        code += [span for span in spans if (is_on_cpp or "::" in span) == (language == "cpp")]
    return set(re.findall(r"\w+", " ".join(code)))


@functools.cache
def promised(language: str) -> Api:
    if language == "python":
        return python_api.promised(words_shown(language))
    return cpp_api.promised(words_shown(language), promised("python"))


def record_of(language: str) -> Path:
    return ROOT / f"tests/data/api_{language}.txt"


def recorded(language: str) -> Api:
    rows = (line.split(" | ") for line in record_of(language).read_text().splitlines())
    return {name: set(facts) for name, *facts in rows}


def implied(facts: set[str]) -> set[str]:
    """An option that has a position can still be passed by keyword."""
    return facts | {re.sub(r"^\d+:", "*:", fact) for fact in facts}


def lacking(api: Api, other: Api) -> list[str]:
    """What `other` has and `api` has not."""
    changed = [
        f"{name}: {fact}"
        for name in other.keys() & api
        for fact in other[name] - implied(api[name])
    ]
    return sorted([*(other.keys() - api.keys()), *changed])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--drop", action="store_true", help="accept that programs may break")
    may_drop = parser.parse_args().drop
    lost = [x for name, api in LANGUAGES.items() for x in lacking(api(), recorded(name))]
    if lost and not may_drop:
        sys.exit("\n".join(["Programs may rely on these; --drop gives them up:", *lost]))
    for line in lost:
        print("dropped", line)
    for language in LANGUAGES:
        lines = (" | ".join([name, *sorted(x)]) for name, x in sorted(promised(language).items()))
        record_of(language).write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    main()
