"""The smallest useful agent: a model runs Python until it can answer the question in argv. It remembers."""

import json
import os
import subprocess
import sys
import urllib.request
from datetime import date
from pathlib import Path
from typing import Any

from tabulate import tabulate  # type: ignore

MAX_TURNS = 12
DAYS_KEPT = 10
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


def answer(question: str) -> str:
    messages: list[Any] = [{"role": "user", "content": question}]
    for _ in range(MAX_TURNS):
        reply = ask_model(messages)
        if not reply.get("tool_calls"):
            return str(reply["content"])
        messages.append(reply)
        for call in reply["tool_calls"]:
            printed = run_python(json.loads(call["function"]["arguments"])["code"])
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": printed})
    sys.exit(f"no answer after {MAX_TURNS} turns")


def main() -> None:
    memory = Path(os.environ["SANDBATCH_STATE"], "answers.json")  # kept only if this run succeeds
    earlier = json.loads(memory.read_text()) if memory.exists() else []
    today = answer(sys.argv[1] + "".join(f"\nOn {day} you answered: {text}" for day, text in earlier))
    answers = [*earlier, [date.today().isoformat(), today]][-DAYS_KEPT:]
    memory.write_text(json.dumps(answers))
    Path("out/result.json").write_text(json.dumps({"answer": today}))
    Path("out/report.md").write_text(tabulate(answers, ["Day", "Answer"], tablefmt="github") + "\n")


if __name__ == "__main__":
    main()
