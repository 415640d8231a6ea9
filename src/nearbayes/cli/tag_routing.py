"""Send a command to `cli/tagging.py` when its model is a tagger, or its labels are tags."""

from collections.abc import Callable
from dataclasses import fields
from typing import Any

import click
from click.core import ParameterSource

from nearbayes.cli.options import ColumnOptions, FileOptions, LabelOptions
from nearbayes.errors import InputError

_READING = {"data", *(field.name for field in fields(FileOptions))}
_LABELLED = {"as_json", *_READING, *(field.name for field in fields(LabelOptions))}
_TRAINING = {"stop_words", "language", *(field.name for field in fields(ColumnOptions))} - {"id"}
# The commands that a tagger has, each with its parameters. Anything else is refused.
SUPPORTED = {
    "train": {*_LABELLED, *_TRAINING, "output", "test", "test_labels", "report", "group"},
    "predict": {*_READING, "model", "texts", "output", "proba", "keep", "lines"},
    "evaluate": {*_LABELLED, "model", "report"},
    "explain": {*_READING, "model", "row", "text", "top", "neighbours", "as_json"},
    "update": {*_LABELLED, "model", "output", "repeat", "group"},
}


class TaggerError(InputError):
    """A file holds a tagger, where a classifier was expected."""

    def __init__(self, tagger: Any, path: str) -> None:
        context = click.get_current_context(silent=True)
        command = f"`nearbayes {context.info_name}`" if context else "this command"
        super().__init__(
            f"{path} is a model of several tags a row (--tags), which {command} cannot use here. "
            f"Such a model can {', '.join(list(SUPPORTED)[1:])} and serve."
        )
        self.tagger, self.path = tagger, path


class Substitutes(dict[str, Any]):
    """Classes to load in place of scikit-learn's. The tagger's is imported only if it is needed."""

    def get(self, tag: str, default: Any = None) -> Any:
        if tag != "auto_tagger":
            return super().get(tag, default)
        from nearbayes.tagging.base import BaseAutoTagger

        return BaseAutoTagger


def refuse_tagger(model: Any, path: str) -> None:
    if model._tag == "auto_tagger" and hasattr(model, "schema_"):
        raise TaggerError(model, path)


def with_tags(command: click.Command) -> None:
    """Make the command try a classifier first, unless --tags says otherwise."""
    name, for_classes = str(command.name), command.callback
    assert for_classes is not None

    def run(**values: Any) -> None:
        from nearbayes.io.tag_lists import ListColumnError  # imports NumPy, which --help avoids

        if values.get("tags") is not None:
            _for_tags(name, "--tags")(values, None)
            return
        try:
            for_classes(**values)
        except TaggerError as error:
            if name not in SUPPORTED or error.path != values.get("model"):
                raise
            _for_tags(name, f"{error.path}, a model of several tags a row (--tags)")(
                values, error.tagger
            )
        except ListColumnError as error:
            from nearbayes.io.streams import display_name

            if name not in ("train", "diagnose") or error.table.source != display_name(
                values["data"]
            ):
                raise
            _for_tags(name, f"the lists of tags in {error.table.source} (--tags)")(
                values, error.table
            )

    command.callback = run


def _for_tags(name: str, cause: str) -> Callable[[dict[str, Any], Any], None]:
    """The tagger's command, if it has one that takes all the options that were given."""
    if name not in SUPPORTED:
        raise InputError(
            f"`nearbayes {name}` is for one class a row, and does not go with {cause}."
        )
    context = click.get_current_context()
    for parameter in context.command.params:
        source = context.get_parameter_source(str(parameter.name))
        is_default = context.params.get(str(parameter.name)) == parameter.default
        if (
            source is ParameterSource.COMMANDLINE
            and not is_default
            and parameter.name not in SUPPORTED[name]
        ):
            raise InputError(f"{parameter.opts[0]} does not go with {cause}. Leave it out.")
    from nearbayes.cli import tagging

    return getattr(tagging, name)
