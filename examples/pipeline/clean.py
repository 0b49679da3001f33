"""Drops repeated and unreadable orders, and spells regions and amounts one way."""

import csv
import json
import sys
from decimal import Decimal, InvalidOperation

orders: dict[str, tuple[str, int]] = {}
with open("in/orders.csv", newline="") as source:
    rows = list(csv.DictReader(source))
for row in rows:
    try:
        orders.setdefault(row["id"], (row["region"].strip().title(), int(Decimal(row["amount"]) * 100)))
    except InvalidOperation:
        print(f"order {row['id']} has no amount", file=sys.stderr)

with open("out/orders.csv", "w", newline="") as target:
    csv.writer(target).writerows([("id", "region", "cents"), *((key, *order) for key, order in orders.items())])
with open("out/result.json", "w") as result:
    json.dump({"kept": len(orders), "dropped": len(rows) - len(orders)}, result)
