name: a-${{ matrix.f.stem }}
script: |
  print("${{ matrix.n }}")
matrix: {f: [d/x.csv, y], n: {range: [1, 3]}}
key: k
---
{"command": "echo \ud83d\ude00", "needs": ["a-x"]}
