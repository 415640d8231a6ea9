"""From format 2 to format 3."""

from collections.abc import Callable
from typing import Any

import numpy as np

# By tag, the fields that format 2 lacked.
_ADDED: dict[str, dict[str, Any]] = {
    "examples": dict.fromkeys(("picked", "ids", "merged_rows")),
    "searcher": {"projection": None, "narrow": False},
    "unlabelled_rows": {"ids": None},
}


def upgrade(tag: str, fields: dict[str, Any], build: Callable[..., Any]) -> Any:
    if tag == "model":
        last_row = int(np.max(getattr(fields["training"], "row_numbers", 0)))
        fields["history"] = build("history", last_row=last_row, id_column=None, strays={})
    if tag == "auto_classifier":  # it read the apostrophe before a formula as part of the cell
        fields["file_settings_"] = fields.get("file_settings_", {}) | {"apostrophes": "kept"}
    return build(tag, **fields, **_ADDED.get(tag, {}))
