"""What the service takes and gives. The OpenAPI description is made from these classes."""

from dataclasses import dataclass
from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, Field, ValidationError, WithJsonSchema

from nearbayes.auto.results.explanation import Explanation
from nearbayes.errors import InputError
from nearbayes.server.messages import parse_json
from nearbayes.tagging.results import TagExplanation

Label = str | int | float | bool
_Row = Annotated[Any, WithJsonSchema({"type": ["string", "object", "array", "number", "null"]})]


class Rows(BaseModel, strict=True):
    rows: list[_Row] = Field(
        description="a list of texts, of objects with a field for each column, or of lists of cells"
    )


class PredictBody(Rows):
    probabilities: bool = Field(False, description="true, to get those of all classes, or false")


class ExplainBody(Rows):
    neighbours: int = Field(5, ge=0, le=20, description="how many rows to list, from 0 to 20")


Body = TypeVar("Body", bound=Rows)


def read_body(kind: type[Body], content: bytes) -> Body:
    body = parse_json(content) if content else None
    if not (isinstance(body, dict) and "rows" in body):
        raise InputError('The body has no "rows". Send JSON such as {"rows": ["a text"]}.')
    try:
        return kind.model_validate(body)
    except ValidationError as error:
        name = str(error.errors(include_input=False)[0]["loc"][0])
        raise InputError(f'"{name}" must be {kind.model_fields[name].description}.') from error


class Predictions(BaseModel):
    """Each row's prediction: a label, null if it is withheld, or a tagger's list of tags."""

    predictions: list[Label | list[Label] | None]
    confidence: list[float]
    classes: list[Label] = Field([], description="The order of `probabilities`, if asked for.")
    probabilities: list[list[float]] = Field([], description="For each row, if asked for.")


@dataclass(frozen=True)
class ClassProbability:
    label: Label
    probability: float


@dataclass(frozen=True)
class RowExplanation(Explanation):
    """As `nearbayes explain --json`, with the likeliest classes and whether /predict withholds."""

    probabilities: list[ClassProbability]
    withheld: bool


@dataclass(frozen=True)
class RowTagExplanation(TagExplanation):
    """As `nearbayes explain --json` for a tagger, with the likeliest tags."""

    probabilities: list[ClassProbability]


class Explanations(BaseModel):
    """One for each row."""

    explanations: list[RowExplanation] | list[RowTagExplanation]


class Health(BaseModel):
    """A model is being served. `loaded` and `problem` need the token, if there is one."""

    status: str = Field(description='Always "ok".')
    stale: bool = Field(description="Whether the file now holds something that cannot be served.")
    loaded: str = Field("", description="When the model was taken up, in ISO 8601.")
    problem: str | None = Field(None, description="Why the model is stale.")


@dataclass(frozen=True)
class InputColumn:
    """A column of the rows to send, with a category's values or the range of the training rows."""

    name: str
    kind: str
    required: bool
    detail: str
    values: list[str]
    range: list[float | str] | None
    decimal: str


@dataclass(frozen=True)
class Description:
    """The model that is being served. `examples` are a few training rows, if it holds them."""

    name: str
    loaded: str
    label: str | None
    classes: list[Label]
    tagger: bool
    rows: int
    columns: list[InputColumn]
    examples: list[dict[str, Any]]
