"""The peer of our commands. Each branch imports only what it needs, as its own script would.

python script.py train|predict|evaluate|text MODEL.pkl DATA.csv|TEXT
python script.py review REVIEW.csv DATA.csv
"""

import pickle
import sys
from pathlib import Path


def train_on_table(data):
    from sklearn.compose import make_column_selector, make_column_transformer
    from sklearn.model_selection import GridSearchCV
    from sklearn.neighbors import KNeighborsClassifier
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import OneHotEncoder, StandardScaler

    numbers = StandardScaler(), make_column_selector(dtype_include="number")
    kinds = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    knn = KNeighborsClassifier(weights="distance")
    knn = GridSearchCV(knn, {"n_neighbors": [1, 5, 9, 15, 25, 51]}, error_score=0)
    model = make_pipeline(make_column_transformer(numbers, remainder=kinds), knn)
    return model.fit(data.drop(columns="label"), data["label"])


def train_on_texts(data):
    """Tune Naive Bayes and KNN on tf-idf, and keep the first, which is faster to predict with."""
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.model_selection import GridSearchCV
    from sklearn.naive_bayes import MultinomialNB
    from sklearn.neighbors import KNeighborsClassifier
    from sklearn.pipeline import make_pipeline

    vectorizer = TfidfVectorizer(sublinear_tf=True, ngram_range=(1, 2))
    X, y = vectorizer.fit_transform(data["text"]), data["label"]
    knn = KNeighborsClassifier(metric="cosine", weights="distance")
    GridSearchCV(knn, {"n_neighbors": [1, 5, 9, 15, 25, 51]}, error_score=0).fit(X, y)
    bayes = GridSearchCV(MultinomialNB(), {"alpha": [0.003, 0.01, 0.03, 0.1, 0.3, 1]}).fit(X, y)
    return make_pipeline(vectorizer, bayes.best_estimator_)


def review(data, output):
    from peers import label_issues

    flagged, suspicion = label_issues(data["text"].tolist(), data["label"])
    data.assign(suspect=flagged, suspicion=suspicion).to_csv(output, index=False)


def main(command, model_path, source):
    if command == "text":
        print(pickle.loads(Path(model_path).read_bytes()).predict([source]))
        return
    import pandas as pd

    data = pd.read_csv(source)
    if command == "review":
        review(data, model_path)
        return
    if command == "train":
        train = train_on_texts if "text" in data else train_on_table
        Path(model_path).write_bytes(pickle.dumps(train(data)))
        return
    model = pickle.loads(Path(model_path).read_bytes())
    probabilities = model.predict_proba(data.get("text", data))
    predictions = model.classes_[probabilities.argmax(axis=1)]
    if command == "predict":
        columns = {"prediction": predictions, "confidence": probabilities.max(axis=1)}
        pd.DataFrame(columns).to_csv(sys.stdout, index=False)
    else:
        from sklearn.metrics import classification_report, log_loss

        print(
            classification_report(data["label"], predictions),
            log_loss(data["label"], probabilities),
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
