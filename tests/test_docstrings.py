"""Every public class, method, function and result has a numpydoc docstring that is true to it."""

import dataclasses
import inspect
import runpy
from pathlib import Path
from types import SimpleNamespace

import pytest
from numpydoc.docscrape import NumpyDocString

api = SimpleNamespace(**runpy.run_path(str(Path(__file__).parents[1] / "docs" / "hooks.py")))
PUBLIC = api.public()
CLASSES = [thing for thing in PUBLIC if inspect.isclass(thing)]
FUNCTIONS = dict.fromkeys(
    [thing for thing in PUBLIC if thing not in CLASSES]
    + [method for cls in CLASSES + api.results() for method in api.methods(cls).values()]
)


def each(name, things):
    return pytest.mark.parametrize(name, things, ids=lambda thing: thing.__qualname__)


def parsed(thing):
    """Its own docstring: the reference does not show an inherited one."""
    docstring = NumpyDocString(inspect.cleandoc(thing.__doc__ or ""))
    assert " ".join(docstring["Summary"]).endswith("."), "it must start with a sentence"
    return docstring


def names(entries):
    assert [entry.name for entry in entries if not (entry.type and entry.desc)] == [], (
        "each entry needs a type and a description"
    )
    return [name.strip("* ") for entry in entries for name in entry.name.split(",")]


def parameters(thing):
    return [name for name in inspect.signature(thing).parameters if name != "self"]


def test_the_walk_finds_results_however_they_are_reached():
    found = {cls.__name__ for cls in api.results()}
    assert found >= {"Decisions", "LeftOut", "ClassScore", "Part", "Finding", "Explanations"}


@each("function", FUNCTIONS)
def test_a_function_documents_its_parameters_and_what_it_returns(function):
    docstring = parsed(function)
    assert sorted(names(docstring["Parameters"])) == sorted(parameters(function))
    returns = inspect.signature(function).return_annotation not in (None, "None")
    assert bool(docstring["Returns"] or docstring["Yields"]) == returns


@each("cls", CLASSES)
def test_a_class_documents_its_parameters(cls):
    expected = [] if issubclass(cls, Exception) else parameters(cls)
    assert sorted(names(parsed(cls)["Parameters"])) == sorted(expected)


@each("cls", api.results())
def test_a_result_documents_its_fields(cls):
    documented = names(parsed(cls)["Attributes"])
    fields = (
        [field.name for field in dataclasses.fields(cls)] if dataclasses.is_dataclass(cls) else []
    )
    assert [name for name in fields if name[0] != "_" and name not in documented] == []
    assert set(documented) <= {*fields, *dir(cls), *inspect.get_annotations(cls)}
