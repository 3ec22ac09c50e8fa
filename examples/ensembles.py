"""Ensembles on a table as `pandas.read_csv` gives it, combined by scikit-learn and explained by SHAP.

Run `python examples/ensembles.py FOLDER`, or set FASTML_DATA. The folder holds tables/adult.csv.gz, with the class in
its last column. Needs pandas and shap.
"""

import os
import sys
from pathlib import Path

import pandas as pd
import shap
from sklearn.ensemble import StackingClassifier, VotingClassifier
from sklearn.model_selection import train_test_split

from fastml.ensemble import AdaBoostClassifier, HistGradientBoostingClassifier, RandomForestClassifier

folder = sys.argv[1] if len(sys.argv) > 1 else os.environ.get("FASTML_DATA")
if not folder:
    sys.exit(__doc__)

table = pd.read_csv(Path(folder, "tables", "adult.csv.gz"), na_values="?")
X_train, X_test, y_train, y_test = train_test_split(table.iloc[:, :-1], table.iloc[:, -1], random_state=0)

members = [
    ("forest", RandomForestClassifier(30, min_samples_leaf=5, random_state=0)),
    ("binned boosting", HistGradientBoostingClassifier(random_state=0)),
    ("AdaBoost", AdaBoostClassifier()),
]
combinations = [
    ("majority voting", VotingClassifier(members)),
    ("weighted averaging", VotingClassifier(members, voting="soft", weights=[2, 4, 1])),
    ("stacking", StackingClassifier(members, cv=3)),
]
for name, model in members + combinations:
    print(f"{name}: held-out accuracy {model.fit(X_train, y_train).score(X_test, y_test):.2%}")

# SHAP's trees know only thresholds, so this model sees the numeric columns.
numeric = X_train.select_dtypes("number").columns
model = HistGradientBoostingClassifier(random_state=0).fit(X_train[numeric], y_train)
values = shap.TreeExplainer(model.to_shap()).shap_values(X_test[numeric].head(500))
print("Mean size of the SHAP values, in log-odds:")
print(pd.Series(abs(values).mean(axis=0), numeric).sort_values(ascending=False).round(2).to_string())
