"""Find the public API, and give MkDocs the reference page and any pages that `nav` lacks.

tests/test_docstrings.py checks the docstrings of the same objects.
"""

import dataclasses
import inspect
import pkgutil
import re
from collections.abc import Iterator
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any

from numpydoc.docscrape import NumpyDocString

import nearbayes
import nearbayes.distributed
from nearbayes.auto.results.result import Result

DOCS = Path(__file__).parent
OUTSIDE_LINK = re.compile(r"\]\(\.\./([^)#]+)")


def exported(package: Any) -> list[Any]:
    return [getattr(package, name) for name in package.__all__]


def public() -> list[Any]:
    return [*exported(nearbayes), *exported(nearbayes.distributed)]


def methods(cls: type) -> dict[str, Any]:
    """The public methods that we wrote, without those that scikit-learn gives or generates.

    A class that is neither exported nor a `Result` is handed to users only for its fields.
    """
    found: dict[str, Any] = {}
    if cls not in public() and not issubclass(cls, Result):
        return found
    for name, member in inspect.getmembers(cls, inspect.isfunction):
        if not name.startswith("_") and member.__module__.startswith("nearbayes."):
            found[name] = member
    if issubclass(cls, Result):
        found.pop("save", None)  # a result is saved only as a part of its model
    return found


@cache
def results() -> list[type]:
    """Every `Result`, and every class that a public name or another result hands to the user."""
    modules = pkgutil.walk_packages(nearbayes.__path__, "nearbayes.")
    classes = {
        cls
        for module in modules
        for _, cls in inspect.getmembers(import_module(module.name), inspect.isclass)
        if cls.__module__ == module.name
        and not module.name.startswith("nearbayes.server.")  # OpenAPI describes its bodies
        and (dataclasses.is_dataclass(cls) or issubclass(cls, list))
    }
    found = {cls for cls in classes if Result in cls.__mro__[1:]}
    waiting = [*public(), *found]
    while waiting:
        names = set(re.findall(r"\w+", " ".join(_types_given_by(waiting.pop()))))
        new = {cls for cls in classes if cls.__name__ in names} - found - set(public())
        found |= new
        waiting += new
    return sorted(found, key=lambda cls: cls.__name__)


def _types_given_by(thing: Any) -> Iterator[str]:
    """The types of its attributes and of what it or its methods return, as text."""
    functions = methods(thing).values() if inspect.isclass(thing) else [thing]
    for one in thing, *functions:
        docstring = NumpyDocString(inspect.getdoc(one) or "")
        yield from (entry.type for entry in docstring["Returns"] + docstring["Attributes"])
    yield from (str(function.__annotations__.get("return")) for function in functions)
    if dataclasses.is_dataclass(thing):
        yield from (str(field.type) for field in dataclasses.fields(thing))


def reference() -> str:
    """Markdown that tells mkdocstrings what to show."""
    sections = {
        "nearbayes": exported(nearbayes),
        "nearbayes.distributed": exported(nearbayes.distributed),
        "Results": results(),
    }
    lines = []
    for title, things in sections.items():
        lines.append(f"\n## {title}")
        for thing in things:
            members = ", ".join(methods(thing) if inspect.isclass(thing) else ())
            lines.append(f"\n::: {thing.__module__}.{thing.__name__}")
            lines.append(f"    options: {{members: [{members}], inherited_members: [{members}]}}")
    return "\n".join(lines)


def on_config(config: Any) -> None:
    listed = re.findall(r"[\w-]+\.md", str(config.nav))
    guides = next(part["Guides"] for part in config.nav[1:] if "Guides" in part)
    guides += sorted(page.name for page in DOCS.glob("*.md") if page.name not in listed)


def on_files(files: Any, config: Any) -> None:
    """Copy in the files outside docs/ that pages link to, such as the changelog."""
    from mkdocs.structure.files import File, InclusionLevel

    pages = (page.read_text("utf-8") for page in DOCS.glob("*.md"))
    for name in {name for text in pages for name in OUTSIDE_LINK.findall(text)}:
        text = re.sub(r"\]\((\.\./)?docs/", r"](\1", (DOCS.parent / name).read_text("utf-8"))
        files.append(
            File.generated(config, name, content=text, inclusion=InclusionLevel.NOT_IN_NAV)
        )


def on_page_markdown(markdown: str, page: Any, **_: Any) -> str:
    if page.file.src_uri == "reference.md":
        return markdown + reference()
    return markdown if page.file.generated_by else OUTSIDE_LINK.sub(r"](\1", markdown)
