# Three steps, each in its own sandbox: clean an export, total it, and write a report.
#
#   sandbatch run examples/pipeline/pipeline.yaml
#   sandbatch get ID report.md    # the last id in the table
#
# `from` hands one job's artifacts to the next. If a step fails, those after it are skipped.
name: clean
command: [python3, clean.py]
code: [clean.py]
inputs: [orders.csv]
---
name: total
inputs: [{from: clean}]
script: |
  import collections, csv, json

  cents = collections.Counter()
  for order in csv.DictReader(open("in/clean/orders.csv")):
      cents[order["region"]] += int(order["cents"])
  json.dump(dict(cents.most_common()), open("out/result.json", "w"))
---
name: report
inputs: [{from: clean}, {from: total}]
script: |
  import json

  cents = json.load(open("in/total/result.json"))
  dropped = json.load(open("in/clean/result.json"))["dropped"]
  with open("out/report.md", "w") as report:
      print("| Region | Revenue | Share |\n|---|--:|--:|", file=report)
      for region, amount in cents.items():
          print(f"| {region} | {amount / 100:.2f} | {amount / sum(cents.values()):.0%} |", file=report)
      print(f"\n{dropped} rows were left out.", file=report)
