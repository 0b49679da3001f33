#!/usr/bin/python3
"""Prints the public contract, a promise a line, by asking the program. It needs root, as it runs a job.

After an addition:  tests/e2e/contract.py build-test/bin/sandbatch --add
That adds the new lines to tests/fixtures/contract.txt, and never removes one.
"""
import http.client
import json
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PROGRAM = os.path.abspath(sys.argv[1])


def call(*words, stdin=""):
    return subprocess.run([PROGRAM, *words], input=stdin, capture_output=True, text=True)


def ask(*words, stdin=""):
    done = call(*words, stdin=stdin)
    if done.returncode or not done.stdout:
        sys.exit(f"no answer from {words}: {done.stderr}")
    return done.stdout


def records(*words, stdin=""):
    return [json.loads(line) for line in ask(*words, stdin=stdin).splitlines()]


def commands(*path):
    name = " ".join(("sandbatch", *path))
    before, flags = ask(*path, "--help").split("\nFlags:\n")
    yield f"command {name}"
    for flag, value in re.findall(r"^  (?:    )?((?:-\w, )?--[a-z-]+)( [A-Z]| [a-z]+\|)?", flags, re.M):
        for spelling in flag.split(", "):
            yield f"flag {name} {spelling}{' VALUE' if value else ''}"
    if "COMMAND [flags]" in before.splitlines()[0]:
        for child in re.findall(r"^  ([a-z-]+)(?:  |$)", before, re.M):
            yield from commands(*path, child)


def keys(prefix, schema, root):
    if not isinstance(schema, dict):
        return
    if "$ref" in schema:
        _, group, name = schema["$ref"].split("/")
        yield from keys(prefix, root[group][name], root)
    for value in schema.get("enum", []):
        yield f"{prefix} = {value}"
    for name, member in schema.get("properties", {}).items():
        yield f"{prefix}.{name}"
        yield from keys(f"{prefix}.{name}", member, root)
    for part in [*schema.get("anyOf", []), *schema.get("oneOf", []), schema.get("items")]:
        yield from keys(prefix, part, root)
    yield from keys(f"{prefix}.*", schema.get("additionalProperties"), root)


def files():
    for name in ("manifest", "policy", "config"):
        schema = json.loads(ask("schema", name))
        yield from keys(f"key {name}", schema, schema)


def results():
    Path("job.yaml").write_text('{command: "echo >out/a", stdin: "\\e[1m", schedule: "0 3 * * *"}')
    Path("root/etc").mkdir(parents=True)
    Path("root/file").write_text("x")
    call("image", "import", "tiny", "root")
    for words in ("run job.yaml", "submit job.yaml", "schedule add job.yaml", "check job.yaml", "ls", "show 1",
                  "wait 1", "stats", "schedule ls", "policy ls", "schedule next job.yaml", "retry 1", "image ls",
                  "sandbox open --idle 1m", "sandbox ls", "doctor --runtime runsc", "gc --keep 100"):
        command = re.sub(r" (1|job.yaml|--.*)$", "", words)
        for name, value in records(*words.split(), "--json")[0].items():
            yield f"json {command}: {name}"
            if isinstance(value, list) and value and isinstance(value[0], dict):
                yield from (f"json {command}: {name}.{inner}" for inner in value[0])
    call("sandbox", "close", "1")
    for view in records("query", "--json", "SELECT name FROM sqlite_schema WHERE type = 'view'"):
        columns = ask("query", "--csv", f"SELECT * FROM {view['name']} LIMIT 0").strip().split(",")
        yield from (f"column {view['name']}.{column}" for column in columns)


def exit_codes():
    for words, stdin in (("run -", "command: 'true'"), ("run -", "command: exit 7"), ("run -", "comand: x"),
                         ("nonsense", ""), ("report -o /dev/full", ""), ("exec false", ""), ("exec --nonsense", "")):
        yield f"exit {call(*words.split(), stdin=stdin).returncode} from {words} {stdin}".strip()


def reasons():
    table = (ROOT / "jobs/result/status.h").read_text()
    yield from (f"reason {name}" for name in re.findall(r'X\(\w+, "(\w+)"', table))
    statuses = call("ls", "--status", "?").stderr.split("one of ")[1]
    yield from (f"status {name}" for name in statuses.strip().split(", "))


def tools():
    hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}
    messages = ({"id": 1, "method": "initialize", "params": hello}, {"method": "notifications/initialized"},
                {"id": 2, "method": "tools/list"})
    stdin = "".join(json.dumps({"jsonrpc": "2.0", **message}) + "\n" for message in messages)
    for tool in records("mcp", "--policy", "standard", "--allow-tool-creation", stdin=stdin)[-1]["result"]["tools"]:
        yield f"tool {tool['name']} requires [{', '.join(sorted(tool['inputSchema'].get('required', [])))}]"
        for side in ("input", "output"):
            schema = tool.get(f"{side}Schema")
            yield from keys(f"tool {tool['name']} {side}", schema, schema)


def routes():
    with subprocess.Popen([PROGRAM, "serve", "--no-worker", "--listen", "127.0.0.1:0"], stderr=subprocess.PIPE,
                          text=True) as server:
        try:
            connection = http.client.HTTPConnection(server.stderr.readline().split("http://")[1].strip())
            connection.request("GET", "/openapi.json")
            api = json.load(connection.getresponse())
        finally:
            server.terminate()
    shared = api["components"]["parameters"]
    for path, methods in api["paths"].items():
        for method, operation in methods.items():
            yield f"route {method.upper()} {path}"
            for each in operation.get("parameters", []):
                each = shared[each["$ref"].split("/")[-1]] if "$ref" in each else each
                if each["in"] == "query":
                    yield f"route {method.upper()} {path} ?{each['name']}"
    for name, schema in api["components"]["schemas"].items():
        yield from (f"http {name}.{member}" for member in schema.get("properties", {}))


with tempfile.TemporaryDirectory() as folder:
    os.chdir(folder)
    os.environ["SANDBATCH_HOME"] = f"{folder}/home"
    lines = {line for part in (commands, files, results, exit_codes, reasons, tools, routes) for line in part()}
if sys.argv[2:] == ["--add"]:
    listed = ROOT / "tests/fixtures/contract.txt"
    listed.write_text("".join(f"{line}\n" for line in sorted(lines | set(listed.read_text().splitlines()))))
else:
    print(*sorted(lines), sep="\n")
