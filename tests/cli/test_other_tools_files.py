"""Files from fastText, Weka, LIBSVM and Orange go through every command."""

import bz2
import gzip
from pathlib import Path

import numpy as np
import pytest

from nearbayes import load
from nearbayes.io import streams

RANDOM = np.random.default_rng(0)
ROWS = [(["no", "yes"][row % 2], 5 * (row % 2) + RANDOM.random(), row % 3) for row in range(60)]


def fasttext(labelled):
    words = {"no": "bad, dull film", "yes": "a fine, fine film"}
    return "".join(f"__label__{y} " * labelled + f"{words[y]} {x:.2f}\n" for y, x, _ in ROWS)


def arff(labelled):
    header = "@relation r\n@attribute size real\n@attribute zone {0,1,2}\n@attribute ok {no,yes}\n"
    return header + "@data\n" + "".join(f"{x},{z},{y if labelled else '?'}\n" for y, x, z in ROWS)


def sparse_arff(labelled):
    words = "".join(f"@attribute w{index} numeric\n" for index in range(300))
    header = f"@relation r\n{words}" + "@attribute ok {no,yes}\n" * labelled + "@data\n"
    rows = (f"{{{int(x)} 2,{200 + z} 1" + f",300 {y}" * labelled + "}\n" for y, x, z in ROWS)
    return header + "".join(rows)


def libsvm(labelled):
    return "".join(f"{'-+'[y == 'yes']}1 " * labelled + f"1:{x} 3:{z}\n" for y, x, z in ROWS)


def wide_libsvm(labelled):
    rows = (
        f"{'-+'[y == 'yes']}1 " * labelled + f"{int(x) + 1}:2 {900 + z}:1\n" for y, x, z in ROWS
    )
    return "".join(rows)


def orange(labelled):
    if not labelled:
        return "size\tzone\nc\td\n\t\n" + "".join(f"{x}\t{z}\n" for _, x, z in ROWS)
    header = "ok\tsize\tzone\tleak\nd\tc\td\td\nclass\t\t\tmeta\n"
    return header + "".join(f"{y}\t{x}\t{z}\t{y}\n" for y, x, z in ROWS)


@pytest.mark.parametrize("family", ["auto", "bayes"])
@pytest.mark.parametrize("written", [fasttext, arff, sparse_arff, libsvm, wide_libsvm, orange])
def test_train_evaluate_predict_explain_and_update(run, monkeypatch, written, family):
    if family == "bayes":
        monkeypatch.setattr(streams, "BLOCK_BYTES", 700)
    Path("rows.bz2").write_bytes(bz2.compress(written(True).encode()))
    Path("new.gz").write_bytes(gzip.compress(written(False).encode()))
    trained = run(f"train rows.bz2 --model {family} --json").json
    assert (trained["rows"], len(trained["classes"])) == (60, 2)
    if written in (arff, orange):
        assert load("model.nbm").schema_.kinds == {"size": "number", "zone": "category"}
    assert run("evaluate model.nbm - --json", stdin=written(True)).json["accuracy"] == 1
    predicted = run("predict model.nbm new.gz")
    assert [row["prediction"] for row in predicted.rows] == list(map(str, trained["classes"])) * 30
    assert predicted.out == run("predict model.nbm rows.bz2").out
    assert (
        run("explain model.nbm new.gz --row 2 --json").json["prediction"] == trained["classes"][1]
    )
    assert run("update model.nbm rows.bz2 --repeat --json").json["rows"] == 60


@pytest.mark.parametrize("written", [libsvm, wide_libsvm])
def test_libsvm_rows_may_have_fewer_or_more_features(run, written):
    run("train -", stdin=written(True))
    fewer, more = (run("predict model.nbm -", stdin=row) for row in ("1:2\n", "1:2 5000:3\n"))
    assert fewer.out == more.out
    assert ("Left out features" in fewer.err, "Left out features" in more.err) == (False, True)


def test_a_file_of_labels_replaces_the_files_own(run):
    Path("labels.txt").write_text("x\ny\n" * 30)
    run("train - --labels labels.txt", stdin=fasttext(True))
    assert list(load("model.nbm").schema_.kinds) == ["text"]


def test_several_fasttext_labels_are_tags(run):
    done = run("train - --json", stdin=fasttext(True) + "__label__no __label__yes both\n")
    assert done.json["tags"] == ["no", "yes"]
