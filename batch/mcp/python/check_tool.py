"""Checks, without running it, that tool.py compiles and defines run()."""

import ast
import sys
import traceback

with open("tool.py", "rb") as file:
    source = file.read()
try:
    compile(source, "tool.py", "exec")
except SyntaxError as problem:
    sys.exit("".join(traceback.format_exception_only(type(problem), problem)))
if not any(isinstance(node, ast.FunctionDef) and node.name == "run" for node in ast.parse(source).body):
    sys.exit("the code must define a function run(), which gets the tool's arguments by keyword")
