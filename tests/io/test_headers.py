"""Rows that describe the columns are no data, and data is never taken for them."""

import pytest

from nearbayes.io.dialect import TrainingFile

DATA = "".join(f"{20 + row},{row / 4},{'ab'[row % 2]}\n" for row in range(8))


@pytest.mark.parametrize(
    "extra",
    [
        "Open-Ended Response,Response,Response\n",
        ",,Response\n",
        "years,kg/m2,\n",
        "How old are you?,What is your BMI?,Which plan?\n",
        'Age,On a scale of 1-10,Plan\n"{""ImportId"":""QID1""}",x,y\n',
        "continuous,continuous,discrete\n,,class\n",
        "c,c,d\n,,\n",
    ],
)
def test_rows_that_describe_the_columns_are_skipped_with_a_note(read, extra):
    table = read("age,bmi,plan\n" + extra + DATA)
    assert table.frame.equals(read("age,bmi,plan\n" + DATA).frame)
    assert "below the header" in table.notes[0]


@pytest.mark.parametrize(
    "first",
    [
        "unknown,N/A,rare",
        "NaT,none,rare",
        "NaT,,",
        "old,heavy,a",
        "old,,rare",
        "USD 5,<1,rare",
        ",,rare",
        "?,-,",
    ],
)
def test_an_odd_first_row_is_still_data(read, first):
    assert len(read(f"age,bmi,plan\n{first}\n{DATA}")) == 9


@pytest.mark.parametrize(
    "rows",
    [
        "c,d\nm,c\nc,d\nm,d\n",
        "what time,time\n\nhello there,greeting\n\nthe hour,time\n",
        "thanks a lot,Response\n" + "why so,Question\nsure thing,Response\n" * 4,
        "thanks a lot,Response\n" + "why so,Question\n" * 8,
    ],
)
def test_values_that_look_like_descriptions_are_data(read, rows):
    assert len(read("x,label\n" + rows)) == len(rows.split("\n")) - rows.split("\n").count("")


@pytest.mark.parametrize(
    "header",
    [
        "zone\tkind\tname\tsize\nd\ta b\ts\tc\n\tclass\tmeta\t\n",
        "D#zone\tcD#kind\tmS#name\tC#size\n",
    ],
)
def test_orange_declares_the_label_the_categories_and_what_is_no_feature(read, header):
    table = read(header + "1\ta\tAnn\t5\n2\tb\tBo\t6\n", "birds.tab")
    assert (table.frame.columns, len(table)) == (["zone", "kind", "name", "size"], 2)
    assert (table.label, table.categories, table.aside) == ("kind", ("zone", "kind"), ("name",))


def test_the_texts_of_an_orange_corpus_are_features(read):
    table = read("topic\tbody\nd\tstring\nclass\tmeta\na\tsome words\nb\tmore words\n", "c.tab")
    assert (table.label, table.aside) == ("topic", ())


@pytest.mark.parametrize("second", ["score_3", "score.1", "score_duplicated_0"])
def test_a_repeated_name_is_matched_by_its_order(read, second):
    training = TrainingFile(columns=("score", second, "column_9"))
    assert read(
        "score,,score\n1,2,3\n", training=training, expected=training.columns
    ).frame.columns == [
        "score",
        "column_9",
        second,
    ]


def test_nameless_columns_are_not_matched_if_their_number_differs(read):
    table = read(",a,,b\n0,1,2,3\n", training=TrainingFile(columns=("a", "column_2", "b")))
    assert "column_2" not in table.frame.columns
