"""Read older formats. No other package knows what they looked like.

An upgrade takes one object of its version, as a tag and decoded fields, and calls
`build(tag, **fields)` with the tag and fields of the next version. Objects are decoded parts
first, so the objects among the fields are already of the current version. One that no longer
exists stays a plain record, until the object that holds it is upgraded.
"""

from collections.abc import Callable
from typing import Any

from nearbayes.storage.upgrades import version_1, version_2, version_3

UPGRADES: dict[int, Callable[..., Any]] = {
    1: version_1.upgrade,
    2: version_2.upgrade,
    3: version_3.upgrade,
}
