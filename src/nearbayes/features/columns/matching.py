"""Where a model's columns are in new rows."""

from collections.abc import Collection, Iterable, Sequence

from nearbayes.cells.spellings import find_name, listed, no_such_column
from nearbayes.errors import InputError
from nearbayes.features.columns.source import Source


def by_name(source: Source, wanted: Collection[str]) -> dict[str, int]:
    """The index of each wanted column that the source has, under that name or a close one."""
    indices = {name: index for index, name in enumerate(source.names)}
    found = {name: indices[name] for name in wanted if name in indices}
    if len(found) < len(wanted) and (spare := [n for n in source.names if n not in wanted]):
        matches = {name: find_name(name, spare) for name in wanted if name not in found}
        found |= {name: indices[match] for name, match in matches.items() if match is not None}
    return found


def missing_columns(source: Source, missing: Sequence[str]) -> InputError:
    others = f" It also lacks {listed(missing[1:])}." if missing[1:] else ""
    hint = source.table.header_hint if source.table is not None else ""
    return InputError(
        f"{source.title} has {no_such_column(missing[0], source.names)}{others} "
        f"The model needs it, though its cells may be empty.{hint}"
    )


def by_position(
    source: Source, arrangements: Iterable[list[str]], expected: list[str]
) -> dict[str, int]:
    """Indices by the first arrangement of names that has as many columns as the source."""
    indices: range | list[int] = range(len(source.names))
    if source.table is not None:
        aside = (source.table.label, *source.table.aside)
        indices = [index for index in indices if source.names[index] not in aside]
    for names in arrangements:
        if len(names) == len(indices):
            return dict(zip(names, indices, strict=True))
    raise InputError(
        f"{source.title} has {len(indices)} features, but AutoClassifier is expecting "
        f"{len(expected)} features as input: {listed(expected)}."
    )
