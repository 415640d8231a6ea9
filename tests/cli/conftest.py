import csv
import io
import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest

from nearbayes.cli import main


@dataclass(frozen=True)
class Run:
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)

    @property
    def rows(self):
        return list(csv.DictReader(io.StringIO(self.out)))


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Run a command in a folder that holds mail.csv and birds.csv. Words split at spaces."""
    monkeypatch.chdir(tmp_path)
    random = np.random.default_rng(0)
    words = {"ham": "lunch meeting notes mum today", "spam": "free win prize cash claim"}
    mail = ["id,text,label"]
    birds = ["mass,island,seen,species"]
    for row in range(90):
        label = "spam" if row % 3 == 0 else "ham"
        text = [
            *random.choice(words[label].split(), 3),
            *random.choice(["a", "to", "for", "it"], 2),
        ]
        mail.append(f"secret-{row},{' '.join(text)},{label}")
        island = ["North", "South"][int(random.random() < 0.2 + 0.3 * (row % 3))]
        mass = random.normal(3000 + 1000 * (row % 3), 200)
        birds.append(f"{mass:.1f},{island},2024-01-{row % 28 + 1:02},{'ABC'[row % 3]}")
    Path("mail.csv").write_text("\n".join(mail) + "\n")
    Path("birds.csv").write_text("\n".join(birds) + "\n")

    def run(command, *more, stdin="", status=0):
        monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(stdin.encode())))
        with pytest.raises(SystemExit) as exit:
            main([*command.split(), *more])
        done = Run(exit.value.code, *capsys.readouterr())
        assert done.status == status, done.err
        return done

    return run
