# One job for each row of stations.csv reads its part of a dataset, which is mounted and never copied. A last job merges
# what they found. One station's file is broken on purpose: its job fails, and the summary says so.
#
#   cd examples/shards
#   sandbatch run job.yaml --allow-path readings --deliver results    # exits with 1, for the shard that fails
#   cat results/summary/latest/summary.csv
name: shard
matrix: {station: {rows: stations.csv}}
inputs: [{path: readings, mount: true}]
script: |
  import csv, json, os

  with open("in/readings/" + os.environ["MATRIX_STATION_FILE"]) as file:
      celsius = [float(row["celsius"]) for row in csv.DictReader(file)]
  json.dump({"readings": len(celsius), "highest": max(celsius)}, open("out/result.json", "w"))
---
name: summary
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
