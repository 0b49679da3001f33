"""The smallest useful agent: a model runs Python until it can answer the question in argv."""

import json
import os
import subprocess
import sys
import urllib.request
from typing import Any

MAX_TURNS = 12
PYTHON_TOOL = {
    "type": "function",
    "function": {
        "name": "python",
        "description": "Runs a Python script and returns what it prints.",
        "parameters": {"type": "object", "properties": {"code": {"type": "string"}}, "required": ["code"]},
    },
}


def ask_model(messages: list[Any]) -> Any:
    request = urllib.request.Request(
        os.environ["SANDBATCH_SERVICE_LLM"] + "/chat/completions",
        json.dumps({"model": os.environ["MODEL"], "messages": messages, "tools": [PYTHON_TOOL]}).encode(),
        {"Content-Type": "application/json"},
    )
    with urllib.request.urlopen(request, timeout=120) as response:
        return json.load(response)["choices"][0]["message"]


def run_python(code: str) -> str:
    """The whole job is sandboxed, so the model's code needs no vetting."""
    print(code, file=sys.stderr)
    try:
        done = subprocess.run([sys.executable, "-c", code], capture_output=True, errors="replace", timeout=30)
    except subprocess.TimeoutExpired:
        return "stopped after 30 seconds"
    return (done.stdout + done.stderr)[-8000:]


def main() -> None:
    messages: list[Any] = [{"role": "user", "content": sys.argv[1]}]
    for turn in range(1, MAX_TURNS + 1):
        reply = ask_model(messages)
        if not reply.get("tool_calls"):
            with open("out/result.json", "w") as result:
                json.dump({"answer": reply["content"], "turns": turn}, result)
            return
        messages.append(reply)
        for call in reply["tool_calls"]:
            printed = run_python(json.loads(call["function"]["arguments"])["code"])
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": printed})
    sys.exit(f"no answer after {MAX_TURNS} turns")


if __name__ == "__main__":
    main()
