# A job for each sample that a model wrote: its code, and then its task's test. See docs/guides/evaluating-code.md.
name: evaluate
matrix: {sample: {rows: samples.jsonl}}
script: |
  ${{ matrix.sample.code }}
  ${{ matrix.sample.test }}
  open("out/result.json", "w").write("true")
isolation: shared
preload: [collections, math, typing]
limits: {timeout: 5s, memory: 256M}
