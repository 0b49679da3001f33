command: cat
matrix: {r: [{a: x, t: [{stdin: a, stdout: b}]}]}
cases: {list: "${{ matrix.r.t }}", tolerance: 1e-6}
