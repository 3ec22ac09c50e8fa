"""Trees on two tables as `pandas.read_csv` gives them: text, numbers and missing values, with no encoding step.

Run `python examples/raw_tables.py FOLDER`, or set FASTML_DATA. The folder holds tables/adult.csv.gz and
tables/mushroom.csv.gz, each with the class in its last column.
"""

import os
import re
import sys
from pathlib import Path

import pandas as pd
from sklearn.model_selection import train_test_split

from fastml.tree import C45Classifier, DecisionTreeClassifier, ID3Classifier, export_rules

# ID3 gives each distinct number a branch of its own, which does not suit adult's ages and incomes.
MODELS = {
    "adult": {"CART": DecisionTreeClassifier(max_leaf_nodes=64), "C4.5": C45Classifier()},
    "mushroom": {"CART": DecisionTreeClassifier(), "C4.5": C45Classifier(), "ID3": ID3Classifier()},
}


def support(rule: str) -> float:
    return float(re.findall(r"\(support (\S+)", rule)[-1])


folder = sys.argv[1] if len(sys.argv) > 1 else os.environ.get("FASTML_DATA")
if not folder:
    sys.exit(__doc__)

for name, models in MODELS.items():
    table = pd.read_csv(Path(folder, "tables", f"{name}.csv.gz"), na_values="?")
    X, y = table.iloc[:, :-1], table.iloc[:, -1]
    X_train, X_test, y_train, y_test = train_test_split(X, y, random_state=0)
    print(f"{name}: {len(X):,} rows, {X.shape[1]} columns, {X.isna().sum().sum():,} missing values")
    for label, model in models.items():
        accuracy = model.fit(X_train, y_train).score(X_test, y_test)
        print(f"  {label}: held-out accuracy {accuracy:.2%} with {model.get_n_leaves()} leaves. Its widest rules:")
        for rule in sorted(export_rules(model).splitlines(), key=support, reverse=True)[:3]:
            print(f"    {rule}")
