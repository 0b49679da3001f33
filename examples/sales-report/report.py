"""Adds up in/sales.csv by region, into out/report.md and out/result.json."""

import csv
import json
from collections import defaultdict
from decimal import Decimal
from pathlib import Path

revenue: defaultdict[str, Decimal] = defaultdict(Decimal)
with open("in/sales.csv", newline="") as sales:
    for sale in csv.DictReader(sales):
        revenue[sale["region"]] += int(sale["units"]) * Decimal(sale["unit_price"])

total = sum(revenue.values())
ranked = sorted(revenue, key=lambda region: -revenue[region])
lines = ["# Sales by region", "", "| Region | Revenue | Share |", "|---|--:|--:|"]
lines += [f"| {region} | {revenue[region]:.2f} | {revenue[region] / total:.0%} |" for region in ranked]
Path("out/report.md").write_text("\n".join(lines) + "\n")
Path("out/result.json").write_text(json.dumps({"total": float(total), "best_region": ranked[0]}))
print(f"{len(ranked)} regions, {total:.2f} in all")
