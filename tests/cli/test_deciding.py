from pathlib import Path

import pytest


def test_train_saves_costs_and_a_guarantee(run):
    trained = run("train mail.csv --cost SPAM=20 --json").json
    assert (trained["costs"], trained["positive"]) == ({"spam": 20}, "spam")
    assert run("train mail.csv --max-error 0.1 --json").json["guarantee"]["coverage"] > 0.9
    assert min(trained[name] for name in ("roc_auc", "average_precision", "f1")) > 0.9
    assert "Coverage: " in run("train mail.csv --max-error 0.1").out
    assert run("evaluate model.nbm mail.csv --positive ham --json").json["positive"] == "ham"


def test_with_a_rare_class_the_last_line_leads_with_its_ranking(run):
    lines = Path("mail.csv").read_text().splitlines()
    kept = [line for row, line in enumerate(lines) if row < 30 or line.endswith("ham")]
    Path("rare.csv").write_text("\n".join(kept))
    out = run("train rare.csv").out
    assert "Accuracy against coverage" in out
    assert out.splitlines()[-1].startswith("Average precision for spam: ")
    assert run("train mail.csv").out.splitlines()[-1].startswith("Expected accuracy")


def test_evaluate_compares_two_models(run):
    run("train birds.csv --label species")
    assert (
        "Most often confused" in run("train birds.csv --label species --use island -o old.nbm").out
    )
    against = run("evaluate model.nbm birds.csv --against old.nbm --json").json["against"]
    assert 0 < against["interval"][0] < against["difference"] < against["interval"][1]
    assert against["p_value"] < 0.001
    out = run("evaluate model.nbm birds.csv --against old.nbm --report r.html").out
    page = Path("r.html").read_text("utf-8")
    assert "This model is more accurate." in out
    assert "This model is more accurate." in page
    assert "Precision against recall" in page
    run("train mail.csv -o mail.nbm")
    assert "--against" in run("evaluate model.nbm birds.csv --against mail.nbm", status=2).err


def test_a_comparison_with_costs_leads_with_the_cost(run):
    run("train birds.csv --label species --balanced")
    run("train birds.csv --label species --use island -o old.nbm")
    out = run("evaluate model.nbm birds.csv --against old.nbm --report r.html").out
    for text in out, Path("r.html").read_text("utf-8"):
        assert "mistakes cost less." in text
        assert text.index("in cost for each row") < text.index("points")


def test_train_says_when_a_minimum_confidence_works_against_the_rule(run):
    out = " ".join(run("train mail.csv --balanced --min-confidence 0.9").out.split())
    assert "--min-confidence 0.9 withholds unsure predictions that --balanced asks for" in out
    assert "withholds" not in run("train mail.csv --min-confidence 0.9").out


def test_explain_lists_no_empty_part_and_heads_whole_texts_as_content(run):
    run("train mail.csv --model knn")
    out = run("explain model.nbm mail.csv --row 1").out
    assert "Content" in out
    assert "What differs" not in out
    assert " 1x" not in out


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("--cost spam", "LABEL=N"),
        ("--cost 20", "LABEL=N"),
        ("--cost spam=2 --cost spam=3", "twice"),
        ("--max-error 0.1 --min-confidence 0.5", "--max-error --min-confidence"),
        ("--test-labels mail.csv", "--test-labels --test,"),
    ],
)
def test_bad_options_are_named(run, options, words):
    message = run(f"train mail.csv {options}", status=2).err
    assert all(word in message for word in words.split())


def test_help_lists_the_common_options_first(run):
    out = run("train --help").out
    order = [
        out.index(text) for text in ("Common options", "--output", "Decisions", "--cost", "--alpha")
    ]
    assert order == sorted(order)
