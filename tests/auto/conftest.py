import numpy as np
import pandas as pd
import pytest

TOPICS = {
    "billing": "invoice refund charged payment price receipt",
    "delivery": "parcel courier arrived tracking delayed address",
    "login": "password locked account reset email username",
}
FILLER = "please my the help again today still with why is not it thanks hello urgent"


def _tickets(rows, seed=0):
    """A helpdesk export in which a text, a number and a category each say something."""
    random = np.random.default_rng(seed)
    names = np.array(list(TOPICS))
    labels = random.choice(3, rows, p=[0.5, 0.3, 0.2])

    def hint(share):
        return np.where(random.random(rows) < share, labels, random.integers(3, size=rows))

    words = [[random.choice(TOPICS[name].split()) for name in names[hint(0.5)]] for _ in range(3)]
    words += random.choice(FILLER.split(), (4, rows)).tolist()
    frame = pd.DataFrame(
        {
            "message": [" ".join(random.permutation(row)) for row in zip(*words, strict=True)],
            "amount": np.round(random.normal(50 + 10 * labels, 10), 2),
            "channel": np.array(["mail", "phone", "web"])[hint(0.4)],
        }
    )
    return frame, names[labels]


@pytest.fixture(scope="session")
def tickets():
    return _tickets


@pytest.fixture(scope="session")
def helpdesk():
    """The default model on 600 tickets. Tests must not change it."""
    from nearbayes import AutoClassifier

    return AutoClassifier().fit(*_tickets(600))
