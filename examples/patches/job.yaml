# Twenty attempts at one fix. Each job applies a patch to a fresh copy of the repository, and runs its tests.
# run.sh makes project/ a git repository, runs this, and prints the table in pass_table.sql.
name: patch
matrix:
  patch: {glob: patches/*.patch}
code: [{repo: project, history: true}]
inputs: [{path: "${{ matrix.patch }}", as: change.patch, type: binary}] # byte for byte: sanitising could change it
limits: {timeout: 10s}
script: |
  import json, subprocess, sys, unittest

  def report(**result):
      json.dump(result, open("/workspace/out/result.json", "w"))

  report(applied=False)
  subprocess.run(["git", "-C", "project", "apply", "../in/change.patch"], check=True)
  report(applied=True)
  subprocess.run(["git", "-C", "project", "checkout", "--quiet", "HEAD", "--", "test_*.py"], check=True)
  tests = unittest.TextTestRunner().run(unittest.TestLoader().discover("project"))
  report(applied=True, passed=tests.testsRun - len(tests.failures) - len(tests.errors))
  sys.exit(not tests.wasSuccessful())
