import csv
import re
import subprocess
import sys
import threading
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import httpx
import numpy as np
import pytest

from nearbayes.cli import main
from nearbayes.cli.labelling import FileToLabel
from nearbayes.cli.options import FileOptions
from nearbayes.io.tables import read_table
from nearbayes.server.labelling import session as sessions
from nearbayes.server.labelling.learner import Learner
from nearbayes.server.labelling.picked import picked_rows
from nearbayes.server.labelling.routes import labelling_app
from nearbayes.server.labelling.store import open_store

WORDS = {"ham": "lunch meeting notes mum today", "spam": "free win prize cash claim"}
ENTER, LEFT, RIGHT = "\ue007", "\ue012", "\ue014"


class InProcess:
    """Trains on the calling thread, which spares each test a new process's imports."""

    def __init__(self, *arguments):
        self._learner = Learner(*arguments)

    def call(self, method, *arguments):
        return getattr(self._learner, method)(*arguments)

    def close(self):
        pass


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write_mail(n_labelled=0, count=120):
    """The first label, if there is one, is wrong."""
    random, rows = np.random.default_rng(0), [["text", "label"]]
    for row in range(count):
        label = list(WORDS)[row % 2]
        text = f"<b>{' '.join(random.choice(WORDS[label].split(), 6))}"
        rows.append([text, (label if row else "spam") * (row < n_labelled)])
    with Path("in.csv").open("w", newline="") as stream:
        csv.writer(stream).writerows(rows)


def labels():
    with Path("out.csv").open(newline="") as stream:
        return {
            row: cells["label"]
            for row, cells in enumerate(csv.DictReader(stream))
            if cells["label"]
        }


@pytest.fixture
def page(browser, live, monkeypatch):
    monkeypatch.setattr(sessions, "TrainingProcess", InProcess)
    with ExitStack() as stack:

        def start(n_labelled=0, width=1280):
            write_mail(n_labelled)
            table = FileToLabel("in.csv", FileOptions()).table()
            store = stack.enter_context(open_store(table, Path("out.csv")))
            session = sessions.Session(store, dict.fromkeys(["kinds", "use", "ignore"]))
            stack.enter_context(session.training())
            browser.wait(lambda: not session.state()["training"], 120)
            browser.open(live(labelling_app(session)), width)
            browser.wait(lambda: shown(browser) is not None)
            return session

        yield start


def shown(browser):
    row = browser.run("return document.getElementById('card').dataset.row")
    return int(row) if row else None


def press(browser, keys):
    """Look at the row, press the keys, and wait for another row. Gives the row that was on show."""
    row = shown(browser)
    browser.driver.execute_async_script(
        "requestAnimationFrame(() => setTimeout(arguments[0], 170))"
    )
    browser.driver.switch_to.active_element.send_keys(keys)
    browser.wait(lambda: shown(browser) != row)
    return row


def press_after_guess(browser, keys):
    """A guess that comes late makes the page ignore keys for a moment."""
    browser.wait_for("%", "#options")
    return press(browser, keys)


def test_labelling_by_keyboard_from_no_labels(page, browser):
    page()
    assert browser.text("#row").startswith("<b>")
    first, second = press(browser, f"ham{ENTER}"), press(browser, f"spam{ENTER}")
    third, skipped = press_after_guess(browser, "2"), press_after_guess(browser, RIGHT)
    assert labels() == {first: "ham", second: "spam", third: "spam"}
    press(browser, LEFT)
    assert shown(browser) == skipped
    press(browser, LEFT)
    assert (shown(browser), len(labels())) == (third, 2)
    press_after_guess(browser, f"ha{ENTER}")
    assert labels()[third] == "ham"
    assert not browser.errors()


def test_a_burst_of_keys_labels_only_the_row_on_show(page, browser):
    page(40)
    row = shown(browser)
    browser.driver.execute_async_script(
        """const done = arguments[0], card = document.getElementById('card');
        const key = {key: '1', bubbles: true};
        const hit = () => document.body.dispatchEvent(new KeyboardEvent('keydown', key));
        new MutationObserver(() => { hit(); setTimeout(done, 300); })
            .observe(card, {attributes: true});
        requestAnimationFrame(() => setTimeout(() => { hit(); hit(); hit(); }, 170));"""
    )
    assert set(labels()) == {*range(40), row}


def test_guess_estimate_search_and_review_on_a_phone(page, browser):
    page(60, width=375)
    assert "%" in browser.text("#options [aria-selected=true]")
    assert browser.find("#accuracy svg") and "For " in browser.text("#reasons")
    browser.find("#review-tab").click()
    assert shown(browser) == 0
    press(browser, ENTER)
    assert labels()[0] == "ham"
    browser.find("#search").send_keys("PRIZE")
    expected = sum("prize" in line for line in Path("in.csv").read_text().splitlines())
    browser.wait_for(f"{expected} rows", "#results-title")
    assert not browser.overflows()
    browser.find("#result-rows button").click()
    browser.wait_for("prize", "#row")
    assert not browser.errors()


def test_labels_that_no_model_has_checked_are_not_called_right(page, browser):
    session = page(10)
    browser.wait_for("It takes 10 more random rows", "#accuracy")
    browser.find("#review-tab").click()
    browser.wait_for("No label has been checked. It takes 20 labels", "#row")
    session.label(0, "ham", "spam")
    for row in range(10, 40):
        session.label(row, list(WORDS)[row % 2], "")
    browser.wait_for("No label looks wrong.", "#row")
    assert "No estimate yet" in browser.text("#accuracy")


def test_a_name_that_starts_with_a_digit_takes_only_that_key(page, browser):
    page(10).label(10, "3d secure", "")
    browser.driver.refresh()
    browser.wait_for("3d secure", "#options")
    by_key, by_name = press(browser, "2"), press(browser, f"3d{ENTER}")
    assert (labels()[by_key], labels()[by_name]) == ("ham", "3d secure")
    assert browser.text("#digits") == "1 to 2 label"


def test_a_class_that_train_would_refuse_is_reported_at_once(page, browser):
    session = page(10)
    session.label(10, '["ham", "spam"]', "")
    browser.wait_for("lists of tags", "#problem")
    assert session.state()["next"]["guess"]
    session.label(10, "ham", '["ham", "spam"]')
    browser.wait(lambda: not session.state()["problem"])


def test_a_row_that_another_tab_labelled_keeps_that_label(page, browser):
    session, row = page(40), shown(browser)
    session.label(row, "other", "")
    press(browser, "1")
    assert labels()[row] == "other"
    assert "Not saved" in browser.text("#problem")


def test_a_row_outside_the_queue_gets_a_guess_on_request(page, browser):
    session = page(40)
    row = next(row for row in range(40, 120) if not session.row(row)["guess"])
    session.ask_for_guess(row)
    guess = browser.wait(lambda: session.row(row)["guess"])
    assert guess["classes"][0]["label"] == list(WORDS)[row % 2]


def start_command(stack):
    command = [sys.executable, "-m", "nearbayes", "label", "in.csv", "-oout.csv", "--port=0"]
    process = stack.enter_context(subprocess.Popen(command, stderr=subprocess.PIPE, text=True))
    stack.callback(process.kill)
    url = next(filter(None, (re.search(r"http\S+", line) for line in process.stderr)))[0]
    return process, stack.enter_context(httpx.Client(base_url=url, trust_env=False, timeout=60))


def test_a_kill_loses_nothing_and_the_command_resumes(capsys):
    write_mail(count=3000)
    confirmed = {}
    with ExitStack() as stack:
        process, client = start_command(stack)
        state = client.get("state").json()
        with suppress(httpx.TransportError):
            while True:
                row = state["next"]["row"]
                change = {"row": row, "label": list(WORDS)[row % 2], "previous": ""}
                state = client.post("label", json=change | {"session": state["session"]}).json()
                confirmed[row] = state["saved"]
                if len(confirmed) == 50:
                    threading.Timer(0.03, process.kill).start()
        assert labels().items() >= confirmed.items()

        process, client = start_command(stack)
        assert client.post("label", json=change | {"session": state["session"]}).status_code == 409
        while (state := client.get("state").json())["training"]:
            time.sleep(0.2)
        assert state["labelled"] - len(confirmed) in (0, 1)
        assert state["next"]["guess"] and state["estimates"] and not state["problem"]
        for _ in range(3):  # until the first model, every row was random
            row = state["next"]["row"]
            change = {"row": row, "label": list(WORDS)[row % 2], "previous": ""}
            state = client.post("label", json=change | {"session": state["session"]}).json()
        process.terminate()
        assert "nearbayes train out.csv" in process.stderr.read()
    assert picked_rows("out.csv", read_table("out.csv")).any()
    with pytest.raises(SystemExit, match="0"):
        main(["train", "out.csv", "--model", "bayes"])
    assert f"{state['labelled']} rows, 2 classes" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("-o in.csv", "replace an input"),
        ("-o out.xlsx", "written as CSV"),
        ("-o out.csv --id nothing", "no column 'nothing'"),
        ("-o out.csv --tags ;", "one class a row"),
    ],
)
def test_bad_options_are_refused(options, cause, capsys):
    write_mail()
    with pytest.raises(SystemExit, match="2"):
        main(["label", "in.csv", "--port", "0", *options.split()])
    assert cause in capsys.readouterr().err
    assert not Path("out.csv").exists()
