"""The six commands. Each imports its work when it runs, so that --help is quick."""

import inspect
import os
import sys
from collections.abc import Callable
from dataclasses import fields, is_dataclass
from typing import Annotated, Any

from typer import Exit, Option, Typer

from nearbayes.cli.options import (
    ColumnOptions,
    Data,
    FileOptions,
    Group,
    Json,
    LabelOptions,
    MinConfidence,
    ModelOptions,
    ModelPath,
    OptionalData,
    Report,
)

app = Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)


def _output(text: str, metavar: str) -> Any:
    return Option("--output", "-o", help=text, metavar=metavar)


def _data_file(*arguments: Any, **options: Any) -> Any:
    from nearbayes.cli.inputs import DataFile  # imports Polars, which --text does without

    return DataFile(*arguments, **options)


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"nearbayes {version('nearbayes')}")
        raise Exit


@app.callback()
def nearbayes(
    version: Annotated[
        bool, Option("--version", callback=_show_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """Tuned, calibrated and explained k-nearest-neighbour and Naive Bayes classifiers."""


def command(function: Callable[..., None]) -> Callable[..., None]:
    """Add a command. A parameter that is a dataclass stands for one option per field."""
    parameters: list[inspect.Parameter] = []
    groups: dict[str, Any] = {}
    for name, parameter in inspect.signature(function).parameters.items():
        if is_dataclass(parameter.annotation):
            groups[name] = parameter.annotation
            parameters += inspect.signature(groups[name]).parameters.values()
        else:
            parameters.append(parameter)

    def run(**values: Any) -> None:
        for name, group in groups.items():
            values[name] = group(**{field.name: values.pop(field.name) for field in fields(group)})
        try:
            function(**values)
            sys.stdout.flush()
        except BrokenPipeError:  # `predict | head`: the reader has all that it wants
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())

    keywords = [parameter.replace(kind=parameter.KEYWORD_ONLY) for parameter in parameters]
    run.__signature__ = inspect.Signature(keywords)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    app.command(function.__name__, help=function.__doc__)(run)
    return function


@command
def train(
    data: Data,
    *,
    labelling: LabelOptions,
    output: Annotated[str, _output("Where to save the model.", "MODEL")] = "model.nbm",
    test: Annotated[str | None, Option(help="Score these rows too.", metavar="DATA")] = None,
    test_labels: Annotated[str | None, Option(help="--labels for --test.", metavar="FILE")] = None,
    report: Report = None,
    as_json: Json = False,
    group: Group = None,
    columns: ColumnOptions,
    settings: ModelOptions,
    reading: FileOptions,
) -> None:
    """Tune, calibrate and save a model. Options that are not given are tuned."""
    from nearbayes.cli import learning

    rows = _data_file(data, reading, labelling)
    held_out = None
    if test is not None:
        held_out = _data_file(test, reading, LabelOptions(labels=test_labels))
    learning.train(rows, held_out, columns, settings, group, output, report, as_json)


@command
def predict(
    model: ModelPath,
    data: OptionalData = None,
    *,
    text: Annotated[
        list[str] | None, Option("--text", help="A text, in place of DATA.", metavar="TEXT")
    ] = None,
    output: Annotated[str | None, _output("Write here, not to stdout.", "OUT.csv")] = None,
    proba: Annotated[bool, Option("--proba", help="Add each class's probability.")] = False,
    keep: Annotated[
        list[str] | None, Option(help="Copy this column to the output.", metavar="COLUMN")
    ] = None,
    min_confidence: MinConfidence = None,
    lines: Annotated[bool, Option("--lines", help="DATA is one text on each line.")] = False,
    reading: FileOptions,
) -> None:
    """Write a prediction and its confidence for each row, as CSV."""
    from nearbayes.cli import predicting

    rows = None if data is None else _data_file(data, reading, lines=lines)
    predicting.predict(model, rows, text or [], output, proba, keep or [], min_confidence)


@command
def evaluate(
    model: ModelPath,
    data: Data,
    *,
    labelling: LabelOptions,
    report: Report = None,
    as_json: Json = False,
    reading: FileOptions,
) -> None:
    """Score a model on labelled rows."""
    from nearbayes.cli import predicting

    predicting.evaluate(model, _data_file(data, reading, labelling), report, as_json)


@command
def explain(
    model: ModelPath,
    data: OptionalData = None,
    *,
    row: Annotated[
        int | None, Option(help="A data row of DATA, from 1.", metavar="N", min=1)
    ] = None,
    text: Annotated[
        str | None, Option("--text", help="A text, in place of DATA.", metavar="TEXT")
    ] = None,
    top: Annotated[int, Option(help="How many words or values to list.", metavar="N", min=1)] = 10,
    neighbours: Annotated[int, Option(help="How many rows to list.", metavar="N", min=0)] = 5,
    as_json: Json = False,
    reading: FileOptions,
) -> None:
    """Explain one prediction, or what marks out each class."""
    from nearbayes.cli import predicting

    rows = None if data is None else _data_file(data, reading)
    predicting.explain(model, rows, row, text, top, neighbours, as_json)


@command
def diagnose(
    data: Data,
    *,
    labelling: LabelOptions,
    as_json: Json = False,
    group: Group = None,
    columns: ColumnOptions,
    reading: FileOptions,
) -> None:
    """List what is wrong with the data, worst first, and the fixes."""
    from nearbayes.cli import learning

    learning.diagnose(_data_file(data, reading, labelling), columns, group, as_json)


@command
def update(
    model: ModelPath,
    data: Data,
    *,
    labelling: LabelOptions,
    output: Annotated[str | None, _output("Save here, not over MODEL.", "MODEL")] = None,
    as_json: Json = False,
    group: Group = None,
    reading: FileOptions,
) -> None:
    """Add rows, words and classes to a model."""
    from nearbayes.cli import learning

    learning.update(model, _data_file(data, reading, labelling), group, output or model, as_json)
