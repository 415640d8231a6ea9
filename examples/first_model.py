"""Train on the UCI Wine data that scikit-learn ships, and predict the wines held back."""

from pathlib import Path

import polars as pl
from sklearn.datasets import load_wine

from nearbayes import AutoClassifier

wine = load_wine()
table = pl.DataFrame(wine.data, schema=wine.feature_names)
table = table.with_columns(label=wine.target_names[wine.target]).sample(
    fraction=1, shuffle=True, seed=0
)
known, new = table.head(-8), table.tail(8)

model = AutoClassifier().fit(known.drop("label"), known["label"])
print(f"Expected accuracy: {model.summary_.accuracy:.1%}")
for truth, guess, chances in zip(
    new["label"], model.predict(new), model.predict_proba(new), strict=True
):
    print(f"{truth}: predicted {guess} with confidence {chances.max():.3f}")

model.save("wine.nbm")
table.write_csv(Path("wine.csv"))
print("Wrote wine.nbm and wine.csv. Try: nearbayes explain wine.nbm wine.csv --row 1")
