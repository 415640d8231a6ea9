"""fastText, LIBSVM and ARFF files, against their own tools' readers where we have one."""

import io

import numpy as np
import pytest
from scipy import sparse
from scipy.io.arff import loadarff
from sklearn.datasets import dump_svmlight_file

from nearbayes import InputError
from nearbayes.io import streams
from nearbayes.io.dialect import TrainingFile

ARFF = (
    "@relation r\n@attribute n numeric\n@attribute 'a b' {x,'y z'}\n@attribute class {p,q}\n@data\n"
)


def test_a_fasttext_label_may_stand_anywhere_or_nowhere(read):
    table = read('__label__a Hi, "you"\nso\tlong __label__b\nno label\n__label__a __label__a x\n')
    assert table.frame.rows() == [
        ('Hi, "you"', "a"),
        ("so\tlong", "b"),
        ("no label", None),
        ("x", "a"),
    ]


@pytest.mark.parametrize(
    ("one", "two"), [("__label__a hi", "__label__a __label__b hi"), ("1 1:1", "1,2 1:1")]
)
def test_several_labels_stay_a_list_even_in_a_late_block(read, monkeypatch, one, two):
    monkeypatch.setattr(streams, "BLOCK_BYTES", 64)
    labels = read(f"{one}\n" * 30 + f"{two}\n").frame["label"]
    assert (labels.dtype.is_nested(), len(labels), len(labels[-1])) == (True, 31, 2)


@pytest.mark.parametrize("zero_based", [True, False])
@pytest.mark.parametrize("width", [5, 300])
def test_libsvm_as_scikit_learn_writes_it(read, monkeypatch, width, zero_based):
    monkeypatch.setattr(streams, "BLOCK_BYTES", 2000)
    X = sparse.random(40, width, 0.3, random_state=0).toarray().round(4)
    X[0], X[1] = 0, -1e-9
    y, content = np.arange(40) % 3 - 1, io.BytesIO()
    dump_svmlight_file(X, y, content, zero_based=zero_based, comment="made", query_id=y + 1)
    table = read(content.getvalue(), "rows")
    found = table.frame.drop("label").to_numpy() if width == 5 else table.vectors.toarray()
    assert np.array_equal(found, X)
    assert table.frame["label"].to_list() == list(map(str, y))


def test_libsvm_rows_get_the_models_features(read):
    training = TrainingFile(columns=("a", "b", "c"), first_index=1)
    table = read("2:5\n\n1:1 9:4 # far\n", training=training)
    assert table.frame.rows() == [(0, 5, 0, None), (0, 0, 0, None), (1, 0, 0, None)]
    assert "outside 1 to 3" in table.notes[0]


def test_arff_as_scipy_reads_it(read):
    content = ARFF + "1e-11,'x',p\n?,'y z',q\n-2.5,x,q\n"
    expected = loadarff(io.StringIO(content))[0]
    table = read(content)
    np.testing.assert_array_equal(table.frame["n"].cast(float), expected["n"])
    assert table.frame["a b"].to_list() == [cell.decode() for cell in expected["a b"]]
    assert (table.label, table.categories) == ("class", ("a b", "class"))


def test_a_sparse_arff_row_leaves_out_zeros_and_first_values(read):
    table = read(ARFF + "{0 3, 2 q}\n{}\n{1 'y z', 2 ?}, {2}\n4,x,q\n")
    assert table.frame.rows() == [
        ("3", "x", "q"),
        ("0", "x", "p"),
        ("0", "y z", None),
        ("4", "x", "q"),
    ]
    assert "weights" in table.notes[0]


def test_a_wide_sparse_arff_file_is_one_vector(read):
    words = "".join(f"@attribute w{index} numeric\n" for index in range(300))
    table = read(
        f"@relation r\n@attribute @@class@@ {{p,q}}\n{words}@data\n{{1 2}}\n{{0 q,300 5}}\n"
    )
    assert table.frame[table.label].to_list() == ["p", "q"]
    assert dict(table.vectors.todok()) == {(0, 0): 2, (1, 299): 5}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (ARFF + "1,x,p\n% note\n1,x\n", "line 8 does not fit"),
        (ARFF + "{3 1}\n", "line 6 does not fit"),
        (ARFF.replace("numeric", "relational"), "'relational', which is not read"),
        (ARFF.removesuffix("@data\n"), "no line @data"),
        ("1 1:1\n" * 30 + "1 1:one\n", "line 31 is not a label and index:value"),
        ("1 1:1 99999999999:1\n", "the limit"),
    ],
    ids=range(6),
)
def test_a_faulty_line_is_named(read, content, message):
    with pytest.raises(InputError, match=message):
        read(content)


def test_lone_pairs_are_no_libsvm_file(read):
    assert read("1:0\n2:1\n", "scores", header=False).frame.rows() == [("1:0",), ("2:1",)]
