import pytest

from nearbayes.io.dialect import Dialect
from nearbayes.io.labels import LABEL_NAMES
from nearbayes.io.tables import read_table


@pytest.fixture
def read(tmp_path):
    """Save text or bytes under a name, and read them with these options of `Dialect`."""

    def read(content, name="rows.csv", **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(tmp_path / name, Dialect(**{"expected": LABEL_NAMES} | options))

    return read
