# The smallest manifest: every other key has a default.
script: |
  import platform
  print("Hello from Python", platform.python_version())
