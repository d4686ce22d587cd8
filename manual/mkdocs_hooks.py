"""Lets MkDocs build pages that are written for a git host.

There, a page may link to any file of the repository. The site gets a page for each such file, so
MkDocs also checks the links of the README, the changelog and the examples.
"""

import os
import re
import textwrap
from pathlib import Path
from typing import Any

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files, InclusionLevel
from mkdocs.structure.pages import Page

from manual.markup import anchor

_ROOT = Path(__file__).resolve().parents[1]
_DOCS = _ROOT / "docs"
_ALWAYS_INCLUDED = ("README.md", "CHANGELOG.md", "CONTRIBUTING.md", "examples")
_FOLDER = "repository"
_LINK = re.compile(r"(?<=\]\()(?![a-z]+:|/)[^)#\s]+")
_INDENTED_CODE = re.compile(r"^( +)```.*?^\1```$", re.MULTILINE | re.DOTALL)


def on_config(config: MkDocsConfig) -> None:
    config.mdx_configs.setdefault("toc", {})["slugify"] = anchor


def on_files(files: Files, config: MkDocsConfig) -> None:
    """Add a page for each file or folder outside docs/ that can be reached by links."""
    waiting = [*_DOCS.rglob("*.md"), *(_ROOT / name for name in _ALWAYS_INCLUDED)]
    seen = set()
    while waiting:
        if (source := _shown_as(waiting.pop())) in seen or not source.exists():
            continue
        seen.add(source)
        is_markdown = source.suffix == ".md"
        text = source.read_text(encoding="utf-8") if is_markdown else _listing(source)
        if is_markdown:
            linked = (_target(source, link) for link in _LINK.findall(text))
            waiting += [path for path in linked if _is_outside_docs(path)]
        if _is_outside_docs(source):
            hidden = InclusionLevel.NOT_IN_NAV
            text = _with_site_links(text, source) if is_markdown else text
            files.append(File.generated(config, _uri(source), content=text, inclusion=hidden))


def on_page_markdown(markdown: str, page: Page, **_: Any) -> str:
    if not page.file.generated_by:
        markdown = _with_site_links(markdown, _DOCS / page.file.src_uri)
    # Python-Markdown does not know a code block inside a list item.
    return _INDENTED_CODE.sub(lambda block: textwrap.dedent(block[0]), markdown)


def _with_site_links(text: str, source: Path) -> str:
    """Point each relative link at its target's place in the site."""

    def moved(link: re.Match[str]) -> str:
        target = _shown_as(_target(source, link[0]))
        if not (target.exists() and target.is_relative_to(_ROOT)):
            return link[0]
        return Path(os.path.relpath(_uri(target), Path(_uri(source)).parent)).as_posix()

    return _LINK.sub(moved, text)


def _target(source: Path, link: str) -> Path:
    return (source.parent / link).resolve()


def _is_outside_docs(path: Path) -> bool:
    return path.is_relative_to(_ROOT) and not path.is_relative_to(_DOCS)


def _shown_as(path: Path) -> Path:
    """A folder stands for its README, if it has one."""
    return path / "README.md" if (path / "README.md").exists() else path


def _uri(path: Path) -> str:
    """The path under which MkDocs knows a file of the repository."""
    if path.is_relative_to(_DOCS):
        return path.relative_to(_DOCS).as_posix() if path != _DOCS else "index.md"
    return f"{_FOLDER}/{path.relative_to(_ROOT).as_posix().removesuffix('.md')}.md"


def _listing(path: Path) -> str:
    """A page that shows a file, or those in a folder. It leaves out hidden ones, such as .env."""
    shown = [path] if path.is_file() else sorted(path.glob("[!.]*"))
    parts = [f"# {path.relative_to(_ROOT).as_posix()}"]
    for file in filter(Path.is_file, shown):
        parts += [f"## {file.name}"] if file != path else []
        parts.append(f"````\n{file.read_text(encoding='utf-8')}````")
    return "\n\n".join(parts)
