# How many desks does a help line need? One job simulates each combination, and SQL compares them.
#
#   sandbatch run examples/matrix/matrix.yaml
#   sandbatch query "SELECT params, result FROM results WHERE name LIKE 'help-line%'"
name: help-line
matrix:
  desks: [3, 4, 5]
  calls_an_hour: [20, 28]
script: |
  import heapq, json, os, random

  MINUTES_A_CALL, CALLS = 6, 20_000
  rate = int(os.environ["MATRIX_CALLS_AN_HOUR"]) / 60
  free_at = [0.0] * int(os.environ["MATRIX_DESKS"])
  dice, now, waits = random.Random(1), 0.0, []
  for _ in range(CALLS):
      now += dice.expovariate(rate)
      answered = max(now, free_at[0])
      heapq.heapreplace(free_at, answered + dice.expovariate(1 / MINUTES_A_CALL))
      waits.append(answered - now)
  json.dump({"mean_wait_minutes": round(sum(waits) / CALLS, 2)}, open("out/result.json", "w"))
