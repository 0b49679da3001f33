# A job for each sample that a model wrote. Each test is a call, whose value is compared outside the sandbox.
# See docs/guides/evaluating-code.md.
name: evaluate
matrix: {sample: {rows: samples.jsonl}}
script: |
  ${{ matrix.sample.code }}
  print(repr(eval(input())))
cases: {list: "${{ matrix.sample.tests }}", tolerance: 1e-9, fail_fast: true}
isolation: shared
preload: [collections, math, typing]
limits: {timeout: 5s, memory: 256M}
