# A job for each solution: it is compiled once, and run on each case in tests/. See docs/guides/judging.md.
name: judge
matrix: {solution: {rows: solutions.csv}}
language: ${{ matrix.solution.language }}
script: {path: "solutions/${{ matrix.solution.file }}"}
cases: tests/
compile_timeout: 1m
limits: {timeout: 5s, memory: 256M}
