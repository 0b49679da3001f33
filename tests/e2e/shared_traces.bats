#!/usr/bin/env bats
# What a job can leave that emptying folders does not remove.

load helpers

@test "a shared sandbox in which a job left attributes or IPC objects is not used again" {
    job -j 1 <<'END'
script: |
  import ctypes, os
  libc = ctypes.CDLL(None)
  print(os.listxattr("/workspace"), libc.shmget(7, 0, 0), libc.semget(7, 0, 0), libc.msgget(7, 0))
  eval(os.environ["MATRIX_LEAVE"])
matrix: {leave: ["0", "os.setxattr('/workspace', 'user.note', b'x')", "libc.shmget(7, 99, 0o1600)", "libc.semget(7, 1, 0o1600)", "libc.msgget(7, 0o1600)", "1"]}
isolation: shared
END
    assert_equal "$(sql 'SELECT DISTINCT status, stdout FROM results')" "succeeded|[] -1 -1 -1"
    assert_equal "$(sql 'SELECT start_mode FROM results' | xargs)" "cold reused cold cold cold cold"
}
