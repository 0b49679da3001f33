# A job for each row of stations.csv reads its part of a dataset, the next merges what they found, and the last writes
# a report. One station's file is broken on purpose. See docs/guides/data-fan-out.md.
name: shard
cache: true
matrix: {station: {rows: stations.csv}}
inputs: [{path: readings, mount: true}]
script: |
  import csv, json, os

  with open("in/readings/" + os.environ["MATRIX_STATION_FILE"]) as file:
      celsius = [float(row["celsius"]) for row in csv.DictReader(file)]
  json.dump({"readings": len(celsius), "highest": max(celsius)}, open("out/result.json", "w"))
---
name: summary
cache: true
inputs: [{from: shard}]
when: finished
script: |
  import csv, json, os

  with open("out/summary.csv", "w", newline="") as file:
      summary = csv.DictWriter(file, ["station", "status", "readings", "highest"])
      summary.writeheader()
      for shard in json.load(open(os.environ["SANDBATCH_NEEDS"])):
          found = json.load(open(f"in/shard/{shard['id']}/result.json")) if shard["status"] == "succeeded" else {}
          summary.writerow({"station": shard["params"]["station"]["name"], "status": shard["status"], **found})
---
name: report
cache: true
inputs: [{from: summary}]
script: |
  import csv

  with open("out/report.txt", "w") as report:
      for row in csv.DictReader(open("in/summary/summary.csv")):
          found = f"up to {row['highest']} in {row['readings']} readings" if row["readings"] else row["status"]
          print(f"{row['station']}: {found}", file=report)
