"""A curve fitted by linear regression, and labels that overlap. Run `python examples/regression.py`. Needs pandas."""

import numpy as np
import pandas as pd
from sklearn.model_selection import train_test_split
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures

from fastml.linear_model import LinearRegression, LogisticRegression

rng = np.random.default_rng(0)

# Simulated fuel use is least at 70 km/h and grows with the load. It is linear in the powers of the raw columns.
trips = pd.DataFrame({"speed": rng.uniform(20, 140, 400), "load": rng.uniform(0, 500, 400)})
fuel = 5 + 0.001 * (trips["speed"] - 70) ** 2 + 0.002 * trips["load"] + rng.normal(scale=0.15, size=400)
X_train, X_test, y_train, y_test = train_test_split(trips, fuel, random_state=0)
for degree in (1, 2):
    powers = PolynomialFeatures(degree, include_bias=False).set_output(transform="pandas")  # a frame keeps the names
    curve = make_pipeline(powers, LinearRegression()).fit(X_train, y_train)
    print(f"Degree {degree}, held-out R-squared: {curve.score(X_test, y_test):.3f}")
print(f"\n{curve[-1].summary()}\n")

# A simulated song may have vocals, be fit for dancing and be a live take, all at once.
songs = rng.normal(size=(3000, 6))
tags = songs @ rng.normal(scale=3, size=(6, 3)) + rng.logistic(size=(3000, 3)) > 0
X_train, X_test, tags_train, tags_test = train_test_split(
    songs[tags.any(axis=1)], tags[tags.any(axis=1)], random_state=0
)

# Softmax shares one unit of probability among the classes, so it learns from a row per tag and names just one.
rows, labels = tags_train.nonzero()
softmax = LogisticRegression().fit(X_train[rows], labels)
# One binary model per tag answers each question by itself.
separate = OneVsRestClassifier(LogisticRegression()).fit(X_train, tags_train)

for name, found in [("Softmax", np.eye(3)[softmax.predict(X_test)]), ("One model per tag", separate.predict(X_test))]:
    print(f"{name}, share of held-out songs with every tag right: {(found == tags_test).all(axis=1).mean():.3f}")

song = X_test[tags_test.sum(axis=1) == 2][:1]
print("\nThe probabilities for a song with two tags")
print("  softmax          ", softmax.predict_proba(song)[0].round(2))
print("  one model per tag", separate.predict_proba(song)[0].round(2))
