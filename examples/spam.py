"""A spam filter for text messages: word counts, naive Bayes, and its scores on messages that it has not seen.

Run `python examples/spam.py FOLDER`, or set FASTML_DATA. The folder holds tables/sms_spam.csv.gz, with the columns
text and label.
"""

import os
import sys
from pathlib import Path

import pandas as pd
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline

from fastml.metrics import average_precision_score, classification_report, confusion_matrix, roc_auc_score
from fastml.naive_bayes import MultinomialNB

folder = sys.argv[1] if len(sys.argv) > 1 else os.environ.get("FASTML_DATA")
if not folder:
    sys.exit(__doc__)

table = pd.read_csv(Path(folder, "tables", "sms_spam.csv.gz"), keep_default_na=False)
train, test = train_test_split(table, stratify=table["label"], random_state=0)
words, bayes = CountVectorizer(), MultinomialNB()
model = make_pipeline(words, bayes).fit(train["text"], train["label"])
print(f"Learnt {len(words.vocabulary_):,} words from {len(train):,} messages. On {len(test):,} others:\n")

predicted = model.predict(test["text"])
print(classification_report(test["label"], predicted, digits=3))
(_, blocked), (missed, caught) = confusion_matrix(test["label"], predicted, labels=["ham", "spam"])
print(f"Spam caught: {caught}. Spam missed: {missed}. Real messages blocked: {blocked}.")

# Probabilities round to 1 for much of the spam, and would tie. Log-odds keep the order.
ham, spam = model.predict_log_proba(test["text"]).T
is_spam = test["label"] == "spam"
print(f"Area under the ROC curve: {roc_auc_score(is_spam, spam - ham):.3f}")
print(f"Average precision: {average_precision_score(is_spam, spam - ham):.3f}")

evidence = bayes.feature_log_prob_[1] - bayes.feature_log_prob_[0]
print("\nThe surest signs of spam:", ", ".join(words.get_feature_names_out()[evidence.argsort()[::-1][:10]]))
