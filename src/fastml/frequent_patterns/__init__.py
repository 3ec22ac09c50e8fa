"""Frequent itemsets and association rules."""

from fastml.frequent_patterns._itemsets import Itemsets, frequent_itemsets
from fastml.frequent_patterns._mlxtend import apriori, association_rules, fpgrowth, fpmax
from fastml.frequent_patterns._rules import Rule, Rules

__all__ = ["Itemsets", "Rule", "Rules", "apriori", "association_rules", "fpgrowth", "fpmax", "frequent_itemsets"]
Itemsets.__module__ = Rule.__module__ = Rules.__module__ = __name__
