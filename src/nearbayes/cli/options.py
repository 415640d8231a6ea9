"""Arguments, and the groups of options that several commands share."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, fields
from functools import wraps
from typing import Any

import click
from click import Choice, FloatRange, IntRange, option

from nearbayes.choices import CHOICES
from nearbayes.errors import InputError

Command = Callable[..., None]

DATA = (
    "DATA is CSV, TSV, JSON Lines, Parquet, Excel, .npy, ARFF, LIBSVM, a fastText or Orange file, "
    "a folder of texts, or - for stdin. A file may be compressed."
)
_PROBABILITY = FloatRange(0, 1)
_TOPICS = {
    "Decisions": "positive costs balanced precision max_error min_confidence",
    "Columns": "use ignore kind",
    "Reading the files": "labels test_labels header encoding separator decimal sheet",
    "Texts": "language stop_words term_weights embed",
    "Settings that are tuned unless given": "calibration k votes metric scale recall variant alpha",
}


def value_option(flags: str, metavar: str | None, text: str, **more: Any) -> Any:
    return option(*flags.split(), metavar=metavar, help=text, **more)


def flag_option(flags: str, text: str) -> Any:
    return option(*flags.split(), is_flag=True, help=text)


JSON = flag_option("--json as_json", "Print one JSON object.")
REPORT = value_option("--report", "PAGE.html", "Write a self-contained report.")
GROUP = value_option("--group", "COLUMN", "Leave out whole groups, such as threads or patients.")
ID = value_option("--id", "COLUMN", "Name each row by this column, which is never a feature.")
TIME = value_option("--time", "COLUMN", "Train for the next period: score rows from earlier ones.")
PICKED = value_option(
    "--picked/--ordinary", None, "Whether the rows were chosen for being hard.", default=None
)
LINES = flag_option("--lines", "DATA is one text on each line.")
MOVED_ENCODER = value_option("--embed", "ENCODER", "Where the model's encoder is, if it has moved.")
MIN_CONFIDENCE = value_option(
    "--min-confidence", "P", "Leave the prediction empty below this confidence.", type=_PROBABILITY
)
POSITIVE = value_option(
    "--positive", "LABEL", "The class to find, for --precision, ROC AUC, average precision and F1."
)


def flag_of(parameter: str) -> str:
    return "--cost" if parameter == "costs" else f"--{parameter.replace('_', '-')}"


def refuse_for_tags(given: Mapping[str, Any], cause: str) -> None:
    """Refuse the first of these options or commands that is not None. `cause` has the tags."""
    for name, value in given.items():
        if value is not None:
            raise InputError(
                f"{name} is for one class a row, and does not go with several tags a row "
                f"(--tags), as in {cause}."
            )


class SectionedCommand(click.Command):
    """Its --help lists the common options first, and then the others by topic."""

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        topics = {name: topic for topic, names in _TOPICS.items() for name in names.split()}
        sections: dict[str, list[Any]] = {topic: [] for topic in ("Common options", *_TOPICS)}
        for parameter in self.get_params(ctx):
            if isinstance(parameter, click.Option) and (record := parameter.get_help_record(ctx)):
                sections[topics.get(str(parameter.name), "Common options")].append(record)
        for topic, records in sections.items():
            if records:
                with formatter.section(topic):
                    formatter.write_dl(records)


def option_group(name: str, group: type) -> Callable[[Command], Command]:
    """Add an option for each field of a dataclass. The command gets them as one, under `name`."""

    def add(command: Command) -> Command:
        @wraps(command)
        def run(**values: Any) -> None:
            given = {member.name: values.pop(member.name) for member in fields(group)}
            command(**values, **{name: group(**given)})

        for member in reversed(fields(group)):
            member.metadata["option"](run)
        return run

    return add


def _option_field(declared: Any) -> Any:
    return field(default=None, metadata={"option": declared})


def _field(flags: str, metavar: str | None, text: str, **more: Any) -> Any:
    return _option_field(value_option(flags, metavar, text, **more))


def _choice(name: str, text: str) -> Any:
    """The first choice is the default; None leaves it to tuning."""
    usual, named = CHOICES[name][0], Choice(list(filter(None, CHOICES[name])))
    return _field(flag_of(name), None, text, type=named, default=usual)


@dataclass(frozen=True)
class FileOptions:
    header: bool | None = _field(
        "--header/--no-header", None, "Whether the first row names the columns.", default=None
    )
    encoding: str | None = _field("--encoding", "NAME", "If not UTF-8: cp1252, utf-16...")
    separator: str | None = _field("--separator", "CHAR", "If it is guessed wrongly: ';', tab...")
    decimal: str | None = _field(
        "--decimal", None, "The decimal mark, if the file does not show it.", type=Choice(".,")
    )
    sheet: str | None = _field("--sheet", "NAME", "The sheet of a workbook.")

    def separator_character(self) -> str | None:
        if self.separator is None:
            return None
        character = {"tab": "\t", "\\t": "\t", "space": " "}.get(self.separator, self.separator)
        if len(character) != 1 or not character.isascii() or character in '"\r\n':
            raise InputError("--separator takes one ASCII character, tab or space.")
        return character


@dataclass(frozen=True)
class LabelOptions:
    label: str | None = _field(
        "--label", "COLUMN", "The column to predict, by name or by position from 1."
    )
    labels: str | None = _field("--labels", "FILE", "Labels kept apart from the rows, one a line.")
    tags: str | None = _field("--tags", "SEPARATOR", "Each label is several tags, joined by this.")

    def __post_init__(self) -> None:
        if self.label is not None and self.labels is not None:
            raise InputError("Give --label or --labels, not both.")
        if self.tags == "":
            raise InputError('--tags takes what stands between the tags, as in --tags ";".')


@dataclass(frozen=True)
class ColumnOptions:
    use: tuple[str, ...] = _field(
        "--use", "COLUMN", "Read only this column. Repeatable.", multiple=True
    )
    ignore: tuple[str, ...] = _field(
        "--ignore", "COLUMN", "Leave this column out. Repeatable.", multiple=True
    )
    kind: tuple[str, ...] = _field(
        "--kind",
        "COLUMN=KIND",
        "Read a column as number, category, text, vector, date, date-dmy or date-mdy. "
        "Repeatable; KIND alone is for all columns.",
        multiple=True,
    )
    id: str | None = _option_field(ID)

    def used_names(self) -> list[str]:
        """Every name that --use could mean, since a comma may or may not be part of a name."""
        return [*self.use, *(name for option in self.use for name in option.split(","))]

    def kinds(self) -> dict[str, str] | str | None:
        if not self.kind:
            return None
        if all("=" in pair for pair in self.kind):
            return {pair.rpartition("=")[0]: pair.rpartition("=")[2] for pair in self.kind}
        if len(self.kind) > 1:
            raise InputError("Write each --kind as COLUMN=KIND, as in --kind zip=category.")
        return self.kind[0]


@dataclass(frozen=True)
class ModelOptions:
    """Each is the parameter of `AutoClassifier` with the same name."""

    model: str = _choice("model", "Pool both families (auto), or keep to one.")
    balanced: bool = _option_field(flag_option("--balanced", "Let every class weigh the same."))
    positive: str | None = _option_field(POSITIVE)
    costs: tuple[str, ...] = _field(
        "--cost costs",
        "LABEL=N",
        "Missing a row of this class costs N other mistakes. Repeatable.",
        multiple=True,
    )
    precision: float | None = _field(
        "--precision", "P", "Save the threshold that reaches this precision.", type=_PROBABILITY
    )
    max_error: float | None = _field(
        "--max-error",
        "P",
        "Answer only rows that are sure enough to keep the error under P.",
        type=FloatRange(0, 1, min_open=True, max_open=True),
    )
    min_confidence: float | None = _option_field(MIN_CONFIDENCE)
    calibration: str = _choice("calibration", "How scores become probabilities.")
    k: int | None = _field("--k -k", "N", "The number of neighbours.", type=IntRange(1))
    votes: str | None = _choice("votes", "How neighbours are weighed.")
    metric: str | None = _choice("metric", "The distance.")
    scale: str | None = _choice("scale", "How numbers are scaled.")
    recall: float | None = _field(
        "--recall", "P", "Search approximately, at this recall.", type=_PROBABILITY
    )
    variant: str | None = _choice("variant", "The kind of Naive Bayes.")
    alpha: float | None = _field("--alpha", "A", "Naive Bayes' smoothing.", type=FloatRange(0))
    term_weights: str | None = _choice("term_weights", "How words are weighed.")
    stop_words: str | None = _field(
        "--stop-words", "WORDS", "Words to drop: a language, none, or a list with commas."
    )
    language: str | None = _field("--language", "NAME", "The stemmer's language, or none.")
    embed: str | None = _field(
        "--embed", "ENCODER", "Add a sentence encoder, by hub name or folder."
    )

    def parameters(self) -> dict[str, Any]:
        words: Any = self.stop_words
        if words and "," in words:
            words = [word.strip() for word in words.split(",") if word.strip()]
        words = False if words == "none" else words
        return vars(self) | {"stop_words": words, "costs": self._costs() or None}

    def _costs(self) -> dict[str, float]:
        costs = {}
        for pair in self.costs or ():
            label, _, number = pair.rpartition("=")
            if label in costs:
                raise InputError(f"--cost names {label!r} twice. Keep one.")
            with suppress(ValueError):
                costs[label] = float(number)
            if not label or label not in costs:
                raise InputError(f"--cost is {pair!r}. Write it as LABEL=N, as in --cost fraud=20.")
        return costs
