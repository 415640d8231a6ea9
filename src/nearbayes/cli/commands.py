"""The commands. Each imports its work when it runs, so that --help is quick."""

import sys
from functools import wraps
from typing import Any

import click
from click import IntRange, argument

from nearbayes.cli.options import (
    DATA,
    GROUP,
    ID,
    JSON,
    LINES,
    MIN_CONFIDENCE,
    MOVED_ENCODER,
    PICKED,
    POSITIVE,
    REPORT,
    TIME,
    ColumnOptions,
    Command,
    FileOptions,
    LabelOptions,
    ModelOptions,
    SectionedCommand,
    flag_option,
    option_group,
    refuse_for_tags,
    value_option,
)
from nearbayes.cli.terminal import discard_output, warnings_as_notes
from nearbayes.errors import InputError

_READING = option_group("reading", FileOptions)
_LABELLING = option_group("labelling", LabelOptions)
_COLUMNS = option_group("columns", ColumnOptions)


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)  # in the order of use

    def invoke(self, ctx: click.Context) -> None:
        try:
            with warnings_as_notes():
                super().invoke(ctx)
            sys.stdout.flush()
        except BrokenPipeError:  # `predict | head`: the reader has all that it wants
            discard_output()
        except KeyboardInterrupt:
            ctx.exit(130)  # as shells expect; Click's own status is 1


@click.group(
    cls=_Commands,
    context_settings={
        "help_option_names": ["-h", "--help"],
        "max_content_width": 100,
        "show_default": True,
    },
)
@click.version_option(package_name="nearbayes", message="%(package)s %(version)s")
def app() -> None:
    """Tuned, calibrated and explained k-nearest-neighbour and Naive Bayes classifiers."""


def _reads_data(command: Command) -> Command:
    """Add the options for reading files. The command gets DATA and those as one `DataFile`."""

    @wraps(command)
    def run(data: Any, reading: FileOptions, **values: Any) -> None:
        labelling, lines = values.pop("labelling", None), values.pop("lines", False)
        if data is not None:
            from nearbayes.cli.inputs import DataFile  # imports Polars, which --text does without

            data = DataFile(data, reading, labelling, lines)
        command(data=data, **values)

    return _READING(run)


@app.command(cls=SectionedCommand, epilog=DATA)
@argument("data")
@_LABELLING
@value_option("--output -o", "MODEL", "Where to save the model.", default="model.nbm")
@value_option("--test", "DATA", "Score these rows too.")
@value_option("--test-labels", "FILE", "--labels for --test.")
@REPORT
@JSON
@GROUP
@TIME
@PICKED
@_COLUMNS
@option_group("settings", ModelOptions)
@_reads_data
def train(data: Any, test: Any, test_labels: str | None, **options: Any) -> None:
    """Tune, calibrate and save a model. Options that are not given are tuned."""
    from nearbayes.cli import inputs, learning

    if test is not None:
        test = inputs.DataFile(test, data.reading, LabelOptions(labels=test_labels))
    elif test_labels is not None:
        raise InputError("--test-labels needs --test, the rows that those labels belong to.")
    learning.train(data, test, **options)


@app.command(epilog=DATA)
@argument("path", metavar="MODEL")
@argument("data", required=False)
@value_option("--text texts", "TEXT", "A text, in place of DATA.", multiple=True)
@value_option("--output -o", "OUT.csv", "Write here, not to stdout.")
@flag_option("--proba", "Add the probability of each class or tag.")
@value_option("--reasons", "N", "Add each row's N strongest reasons.", type=IntRange(1, 100))
@value_option("--similar", "N", "Add each row's N nearest training rows.", type=IntRange(1, 1000))
@value_option("--keep", "COLUMN", "Copy this column to the output.", multiple=True)
@MIN_CONFIDENCE
@LINES
@MOVED_ENCODER
@_reads_data
def predict(**options: Any) -> None:
    """Write a prediction and its confidence for each row, as CSV."""
    from nearbayes.cli import predicting

    predicting.predict(**options)


@app.command(epilog=DATA)
@argument("path", metavar="MODEL")
@argument("data")
@_LABELLING
@value_option("--against", "OTHER_MODEL", "Compare with this model on the same rows.")
@POSITIVE
@REPORT
@JSON
@MOVED_ENCODER
@_reads_data
def evaluate(**options: Any) -> None:
    """Score a model on labelled rows."""
    from nearbayes.cli import predicting

    predicting.evaluate(**options)


@app.command(epilog=DATA)
@argument("path", metavar="MODEL")
@argument("data", required=False)
@value_option("--row", "N", "A data row of DATA, from 1.", type=IntRange(1))
@value_option("--text", "TEXT", "A text, in place of DATA.")
@value_option("--top", "N", "How many words or values to list.", type=IntRange(1), default=10)
@value_option("--neighbours", "N", "How many rows to list.", type=IntRange(0), default=5)
@JSON
@MOVED_ENCODER
@_reads_data
def explain(**options: Any) -> None:
    """Explain one prediction, or rank the columns and what marks out each class."""
    from nearbayes.cli import predicting

    predicting.explain(**options)


@app.command(epilog=DATA)
@argument("path", metavar="MODEL")
@argument("data")
@JSON
@LINES
@MOVED_ENCODER
@_reads_data
def drift(**options: Any) -> None:
    """Test whether new rows, without labels, differ from the training rows."""
    from nearbayes.cli import drift

    drift.drift(**options)


@app.command(epilog=DATA)
@argument("data")
@_LABELLING
@value_option("--output -o", "REVIEW.csv", "Write DATA here, with suggested labels.")
@JSON
@GROUP
@_COLUMNS
@_reads_data
def diagnose(**options: Any) -> None:
    """List what is wrong with the data, worst first, and the fixes."""
    from nearbayes.cli import learning

    learning.diagnose(**options)


@app.command(epilog=DATA)
@argument("path", metavar="MODEL")
@argument("data")
@_LABELLING
@value_option("--output -o", "MODEL", "Save here, not over MODEL.")
@flag_option("--correct", "Give each row's label to the stored rows that have its values.")
@flag_option("--repeat", "Add the rows even if the model seems to have them already.")
@PICKED
@JSON
@ID
@GROUP
@MOVED_ENCODER
@_reads_data
def update(**options: Any) -> None:
    """Add rows to a model. A row whose id it knows replaces the stored one."""
    from nearbayes.cli import learning

    learning.update(**options)


@app.command(epilog=DATA)
@argument("path", metavar="MODEL")
@argument("data", required=False)
@value_option("--id ids", "VALUE", "Forget the row with this id. Repeatable.", multiple=True)
@value_option("--group groups", "VALUE", "Forget this group's rows. Repeatable.", multiple=True)
@value_option("--output -o", "MODEL", "Save here, not over MODEL.")
@JSON
@_LABELLING
@LINES
@MOVED_ENCODER
@_reads_data
def forget(**options: Any) -> None:
    """Remove rows from a model, and all that only they had. DATA has the rows, or their ids."""
    from nearbayes.cli import forgetting

    forgetting.forget(**options)


@app.command()
@argument("path", metavar="MODEL")
@value_option("--host", "HOST", "Any but loopback needs a token.", default="localhost")
@value_option("--port", "N", "0 takes a free one.", type=IntRange(0, 65535), default=8000)
@value_option("--token-file", "FILE", "Read the token here, not from NEARBAYES_TOKEN.")
@MOVED_ENCODER
def serve(**options: Any) -> None:
    """Answer predictions over HTTP, with a page to try the model."""
    from nearbayes.cli import serving

    serving.serve(**options)


@app.command(cls=SectionedCommand, epilog=DATA)
@argument("data")
@value_option("--output -o", "LABELLED.csv", "Keep the labels here, or resume.", required=True)
@_LABELLING
@value_option("--host", "HOST", "Any but loopback needs a token.", default="localhost")
@value_option("--port", "N", "0 takes a free one.", type=IntRange(0, 65535), default=8001)
@value_option("--token-file", "FILE", "Read the token here, not from NEARBAYES_TOKEN.")
@LINES
@_COLUMNS
@_READING
def label(
    data: str, labelling: LabelOptions, reading: FileOptions, lines: bool, **options: Any
) -> None:
    """Label rows on a page, which offers those that teach the most."""
    from nearbayes.cli.labelling import FileToLabel, label

    refuse_for_tags({"`nearbayes label`": labelling.tags}, data)
    label(FileToLabel(data, reading, labelling, lines), **options)
