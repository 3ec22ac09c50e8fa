"""What shoppers buy together: the best rules in a grocer's receipts, and what to suggest for a basket.

Run `python examples/groceries.py FOLDER`, or set FASTML_DATA. The folder holds baskets/groceries.txt.gz, with a basket
on each line and commas between its items.
"""

import gzip
import os
import sys
from pathlib import Path

from fastml.frequent_patterns import frequent_itemsets

folder = sys.argv[1] if len(sys.argv) > 1 else os.environ.get("FASTML_DATA")
if not folder:
    sys.exit(__doc__)

with gzip.open(Path(folder, "baskets", "groceries.txt.gz"), "rt") as file:
    baskets = [line.strip().split(",") for line in file]

itemsets = frequent_itemsets(baskets, min_count=10)
print(f"{len(itemsets):,} itemsets are in at least 10 of {itemsets.n_baskets:,} baskets.")

print("\nThe rules with the highest lift:")
for rule in itemsets.filter(max_size=3).rules("lift", 1, max_consequent_len=1, top_k=10):
    antecedent, consequent = (", ".join(sorted(side)) for side in (rule.antecedent, rule.consequent))
    print(f"  lift {rule.lift:4.1f}, confidence {rule.confidence:.0%}: {antecedent} -> {consequent}")

basket = ["butter", "root vegetables", "yogurt"]
print(f"\nWith {', '.join(basket)} in the basket, suggest:")
for item, confidence in itemsets.rules(min_threshold=0.2).recommend(basket):
    print(f"  {item} (confidence {confidence:.0%})")
