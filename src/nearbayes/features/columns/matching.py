"""Where a model's columns are in new rows."""

from collections.abc import Mapping
from contextlib import suppress

from nearbayes.errors import InputError
from nearbayes.features.columns.source import Source
from nearbayes.io.spelling import find_name, listed, no_such_column


def by_name(source: Source, kinds: Mapping[str, str], insist: bool) -> dict[str, int] | None:
    """None if a column is missing, unless we `insist` because its name came from the user."""
    places = {name: place for place, name in enumerate(source.names)}
    with suppress(KeyError):
        return {name: places[name] for name in kinds}
    spare = [name for name in source.names if name not in kinds]
    matches = {name: name if name in places else find_name(name, spare) for name in kinds}
    if not insist and list(kinds.values()) == ["text"] and not any(matches.values()):
        matches = dict.fromkeys(kinds, find_name("text", spare))
    missing = [name for name, match in matches.items() if match is None]
    if not missing:
        return {name: places[str(match)] for name, match in matches.items()}
    if not insist:
        return None
    others = f" It also lacks {listed(missing[1:])}." if missing[1:] else ""
    hint = " For a file with no header, add --no-header." if source.table is not None else ""
    raise InputError(
        f"{source.title} has {no_such_column(missing[0], source.names)}{others} "
        f"The model needs it, though its cells may be empty.{hint}"
    )


def by_position(
    source: Source, used: list[str], unlabelled: list[str], everything: list[str]
) -> dict[str, int]:
    """The number of columns tells which of the three layouts this is."""
    places: range | list[int] = range(len(source.names))
    if source.table is not None:
        aside = (source.table.label, *source.table.aside)
        places = [place for place in places if source.names[place] not in aside]
    for layout in (used, unlabelled, everything):
        if len(layout) == len(places):
            return dict(zip(layout, places, strict=True))
    raise InputError(
        f"{source.title} has {len(places)} features, but AutoClassifier is expecting "
        f"{len(unlabelled)} features as input: {listed(unlabelled)}."
    )
