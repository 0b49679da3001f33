name: judge
matrix: {solution: {rows: solutions.jsonl}}
language: ${{ matrix.solution.language }}
script: ${{ matrix.solution.code }}
cases: tests/
compile_timeout: 1m
limits: {timeout: 5s, memory: 256M}
