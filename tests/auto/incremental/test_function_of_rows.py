"""Any chain of updates, corrections and forgets gives what one fit on the final rows gives."""

import json
import zipfile

import numpy as np
import pandas as pd
import pytest

from nearbayes import AutoClassifier, AutoTagger, load

pytestmark = pytest.mark.filterwarnings("ignore::nearbayes.DataWarning")
TOPICS = {
    "billing": "invoice refund price",
    "delivery": "parcel courier late",
    "login": "reset pin",
}
FEATURES = ["message", "amount", "channel", "flag", "created"]
SETTINGS = {
    "plain": {},
    "ids": {"ids"},
    "groups": {"ids", "groups"},
    "times": {"ids", "times"},
    "unlabelled": {"ids", "unlabelled"},
    "guarantee": {"guarantee"},
    "picked": {"ids", "picked"},
    "everything": {"ids", "groups", "times", "unlabelled", "guarantee", "picked"},
}


class Chain:
    """A model, and the table that it should be a function of."""

    def __init__(self, has_tags, uses, seed, path):
        self.has_tags, self.uses, self.path = has_tags, uses, path
        self.random, self.count = np.random.default_rng(seed), 0
        self.rows = self.draw(260)
        self.model = self.fit()

    def draw(self, count):
        """Each row has a word of its own. Some have a rare value, a stray word or a rare label."""
        random, numbers = self.random, self.count + np.arange(count)
        self.count += count
        topics = random.choice(list(TOPICS), count)
        own = ["".join("bcdfghjklm"[int(digit)] for digit in f"{n:04}") for n in numbers]
        amounts = np.round(random.normal(50, 10, count) + 12 * (topics == "login"), 2).astype(
            object
        )
        amounts[random.random(count) < 0.02] = "pending"
        rows = pd.DataFrame(
            {
                "message": [
                    f"please {random.choice(TOPICS[topic].split())} my order x{word}x today"
                    for topic, word in zip(topics, own, strict=True)
                ],
                "amount": amounts,
                "channel": random.choice(
                    ["mail", "Mail", "web", f"fax{count}"], count, p=[0.3, 0.3, 0.38, 0.02]
                ),
                "flag": random.choice(["plain", "urgent"], count, p=[0.997, 0.003]),
                "created": pd.Timestamp("2024-01-01") + pd.to_timedelta(numbers * 421, "min"),
                "ticket": [f"{n:05}" for n in numbers],
                "customer": [f"c{n}" for n in random.integers(80, size=count)],
                "picked": (random.random(count) < 0.2) & ("picked" in self.uses),
            }
        )
        return rows.assign(y=self.labels(np.where(random.random(count) < 0.02, "access", topics)))

    def labels(self, names):
        if self.has_tags:
            return [[name, "urgent"][: self.random.integers(3) or 1] for name in names.tolist()]
        blank = (self.random.random(len(names)) < 0.4) & ("unlabelled" in self.uses)
        return np.where(blank, None, names.astype(object)).tolist()

    def arguments(self, rows):
        X = rows[FEATURES + ["ticket"] * ("ids" in self.uses)]
        given = {"picked": rows["picked"].to_numpy(bool)}
        if "groups" in self.uses:
            given["groups"] = rows["customer"]
        return X, [label if label == label else None for label in rows["y"]], given

    def fit(self):
        max_error = 0.4 if "guarantee" in self.uses else None
        model = AutoTagger() if self.has_tags else AutoClassifier(max_error=max_error)
        X, y, given = self.arguments(self.rows)
        ids, times = (
            c if use in self.uses else None for use, c in (("ids", "ticket"), ("times", "created"))
        )
        return model.fit(X, y, ids=ids, times=times, **given)

    def some(self, count):
        labelled = self.rows.index[self.rows["y"].notna()]
        return self.rows.loc[self.random.choice(labelled, count, replace=False)]

    def other_labels(self, rows):
        names = self.random.choice([*TOPICS, "access"], len(rows)).tolist()
        return pd.Series([[name] for name in names] if self.has_tags else names, rows.index, object)

    def add(self):
        new = self.draw(int(self.random.integers(1, 40)))
        X, y, given = self.arguments(new)
        self.model.update(X, y, **given)
        self.rows = pd.concat([self.rows, new], ignore_index=True)

    def relabel(self):
        rows = self.some(6)
        rows = rows.assign(y=self.other_labels(rows))
        X, y, given = self.arguments(rows)
        if "ids" in self.uses:
            self.model.update(X[["ticket"]], y)
        else:
            self.model.update(X, y, correct=True, **given)
        self.rows = pd.concat([self.rows.drop(rows.index), rows]).sort_index()

    def replace(self):
        if "ids" in self.uses:
            old = self.some(5)
            new = self.draw(5).set_index(old.index)
            new = new.assign(ticket=old["ticket"], picked=old["picked"], y=self.other_labels(old))
            X, y, given = self.arguments(new.assign(amount=old["amount"]))
            self.model.update(X.drop(columns="amount"), y, **given)
            new = new.assign(amount=old["amount"])
            self.rows = pd.concat([self.rows.drop(old.index), new]).sort_index()

    def forget(self):
        """The rare values are among those that go."""
        rows = self.rows
        gone = rows.index.isin(self.some(8).index)
        gone |= (rows["flag"] == "urgent") | rows["channel"].str.startswith("fax")
        if "groups" in self.uses:
            names = rows["customer"][gone].tolist()[:6]
            self.model.forget(groups=names)
            gone = rows["customer"].isin(names)
        elif "ids" in self.uses:
            self.model.forget(ids=rows["ticket"][gone])
        else:
            self.model.forget(rows[FEATURES][gone])
        self.rows = rows[~gone].reset_index(drop=True)

    def save(self):
        self.model.save(self.path)
        self.model = load(self.path)


def stored_words(model, path):
    """The strings in a model's file, and the bytes of its vocabularies."""

    def strings(value):
        if isinstance(value, dict | list):
            for item in value.values() if isinstance(value, dict) else value:
                yield from strings(item)
        elif isinstance(value, str):
            yield value

    model.save(path)
    with zipfile.ZipFile(path) as archive:
        words = set(strings(json.loads(archive.read("nearbayes.json"))))
        arrays = [np.load(archive.open(name)) for name in archive.namelist()[1:]]
    return words, sorted(a.tobytes() for a in arrays if a.dtype == np.uint8 and a.ndim == 1)


@pytest.mark.parametrize("setting", SETTINGS)
@pytest.mark.parametrize("has_tags", [False, True], ids=["classes", "tags"])
def test_a_chain_of_changes_equals_one_fit(has_tags, setting, tmp_path):
    seed = list(SETTINGS).index(setting) + 100 * has_tags
    chain = Chain(has_tags, SETTINGS[setting], seed, tmp_path / "model.nbm")
    steps = [
        chain.add,
        chain.add,
        chain.relabel,
        chain.replace,
        chain.forget,
        chain.save,
        chain.save,
    ]
    for index in chain.random.permutation(len(steps)):
        steps[index]()

    changed, fresh, new = chain.model, chain.fit(), chain.draw(80)[FEATURES]
    new = new.assign(amount=pd.to_numeric(new["amount"], errors="coerce"))
    assert changed.classes_.tolist() == fresh.classes_.tolist()
    np.testing.assert_array_equal(changed.predict_proba(new), fresh.predict_proba(new))
    assert changed.summary_.to_dict() == fresh.summary_.to_dict()
    assert changed.drift(new).to_dict() == fresh.drift(new).to_dict()
    assert stored_words(changed, chain.path) == stored_words(fresh, chain.path)
