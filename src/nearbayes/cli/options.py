"""Arguments, and the groups of options that several commands share."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal

from typer import Argument, Option

from nearbayes.errors import InputError


def _option(text: str, metavar: str | None = None, *flags: str, **more: Any) -> Any:
    return Option(*flags, help=text, metavar=metavar, show_default=False, **more)


_DATA = "CSV, TSV, JSON Lines, Parquet, Excel, .npy, gzip, a folder of texts, or - for stdin."
Data = Annotated[str, Argument(metavar="DATA", help=_DATA)]
OptionalData = Annotated[str | None, Argument(metavar="[DATA]", help=_DATA)]
ModelPath = Annotated[str, Argument(metavar="MODEL", help="A file that train wrote.")]
Json = Annotated[bool, _option("Print one JSON object.", None, "--json")]
Report = Annotated[str | None, _option("Write a self-contained report.", "PAGE.html")]
Group = Annotated[
    str | None, _option("Leave out whole groups, such as threads or patients.", "COLUMN")
]
MinConfidence = Annotated[
    float | None, _option("Leave the prediction empty below this confidence.", "P", min=0, max=1)
]


@dataclass(frozen=True)
class FileOptions:
    header: Annotated[
        bool | None,
        _option("Whether the first row names the columns.", None, "--header/--no-header"),
    ] = None
    encoding: Annotated[str | None, _option("If not UTF-8: cp1252, utf-16...", "NAME")] = None
    separator: Annotated[str | None, _option("If it is guessed wrongly: ';', tab...", "CHAR")] = (
        None
    )
    decimal: Annotated[
        Literal[".", ","] | None, _option("The decimal mark, if the file does not show it.")
    ] = None
    sheet: Annotated[str | None, _option("The sheet of a workbook.", "NAME")] = None


@dataclass(frozen=True)
class LabelOptions:
    label: Annotated[
        str | None,
        _option("The column to predict, by name or by position from 1.", "COLUMN", "--label"),
    ] = None
    labels: Annotated[
        str | None, _option("Labels kept apart from the rows, one a line.", "FILE")
    ] = None


@dataclass(frozen=True)
class ColumnOptions:
    use: Annotated[list[str] | None, _option("Read only this column. Repeatable.", "COLUMN")] = None
    ignore: Annotated[list[str] | None, _option("Leave this column out. Repeatable.", "COLUMN")] = (
        None
    )
    kind: Annotated[
        list[str] | None,
        _option(
            "Read a column as number, category, text, vector, date, date-dmy or date-mdy. "
            "Repeatable; KIND alone is for all columns.",
            "COLUMN=KIND",
        ),
    ] = None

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

    model: Annotated[
        Literal["auto", "knn", "bayes"], _option("Pool both families (auto), or keep to one.")
    ] = "auto"
    balanced: Annotated[bool, _option("Let every class weigh the same.", None, "--balanced")] = (
        False
    )
    positive: Annotated[str | None, _option("The class that --precision is for.", "LABEL")] = None
    precision: Annotated[
        float | None, _option("Save the threshold that reaches this precision.", "P", min=0, max=1)
    ] = None
    min_confidence: MinConfidence = None
    calibration: Annotated[
        Literal["auto", "temperature", "platt", "isotonic", "none"],
        _option("How scores become probabilities."),
    ] = "auto"
    k: Annotated[int | None, _option("The number of neighbours.", "N", "--k", "-k", min=1)] = None
    votes: Annotated[
        Literal["uniform", "distance", "exponential"] | None, _option("How neighbours are weighed.")
    ] = None
    metric: Annotated[
        Literal["euclidean", "manhattan", "cosine"] | None, _option("The distance.")
    ] = None
    scale: Annotated[
        Literal["standard", "minmax", "rank", "none"] | None, _option("How numbers are scaled.")
    ] = None
    recall: Annotated[
        float | None, _option("Search approximately, at this recall.", "P", min=0, max=1)
    ] = None
    variant: Annotated[
        Literal["multinomial", "bernoulli", "complement", "gaussian", "categorical"] | None,
        _option("The kind of Naive Bayes."),
    ] = None
    alpha: Annotated[float | None, _option("Naive Bayes' smoothing.", "A", min=0)] = None
    term_weights: Annotated[
        Literal["counts", "presence", "tfidf", "bm25"] | None, _option("How words are weighed.")
    ] = None
    stop_words: Annotated[
        str | None, _option("Words to drop: a language, none, or a list with commas.", "WORDS")
    ] = None
    language: Annotated[str | None, _option("The stemmer's language, or none.", "NAME")] = None
    embed: Annotated[
        str | None, _option("Add a sentence encoder, by hub name or folder.", "ENCODER")
    ] = None

    def parameters(self) -> dict[str, Any]:
        words: Any = self.stop_words
        if words and "," in words:
            words = [word.strip() for word in words.split(",") if word.strip()]
        return vars(self) | {"stop_words": False if words == "none" else words}
