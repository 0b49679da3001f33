"""Calls a made tool: run() of tool.py, with the arguments on stdin. What it returns becomes the job's result."""

import json
import sys
import traceback

arguments = json.load(sys.stdin)
try:
    value = __import__("tool").run(**arguments)
except Exception as problem:
    # Our own frame would only distract whoever has to correct the tool.
    traceback.print_exception(type(problem), problem, problem.__traceback__ and problem.__traceback__.tb_next)
    sys.exit(1)
if value is not None:
    try:
        text = json.dumps(value, allow_nan=False, ensure_ascii=False)
    except (TypeError, ValueError) as problem:
        sys.exit(f"run() must return what JSON can hold: {problem}")
    with open("/workspace/out/result.json", "w", encoding="utf-8", errors="replace") as result:
        result.write(text)
