setup: auto
script: |
  # /// script
  # note = '''a'''
  # dependencies = ["a<3", 'b',] # c
  # ///
---
command: "true"
setup: {pip: [a==1], npm: b@4, run: make}
