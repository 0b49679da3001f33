"""A stand-in for a model's API, on loopback. It asks for one Python run, and answers with what that printed.
It is also the package index, with a stand-in for tabulate.

Usage: examples_model.py PORT_FILE AUTHORIZATION
"""

import io
import json
import sys
import zipfile
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

CODE = """
import collections
rows = [line.split() for line in open("in/access.log")]
print(*collections.Counter(row[2] for row in rows if row[3] >= "500").most_common(), rows[0][4].lower(), end="")
"""
WHEEL_NAME = "tabulate-0.9.0-py3-none-any.whl"
WHEEL_FILES = {
    "tabulate.py": "def tabulate(rows, headers, tablefmt): return '\\n'.join(map('|'.join, [headers, *rows]))",
    "tabulate-0.9.0.dist-info/METADATA": "Metadata-Version: 2.1\nName: tabulate\nVersion: 0.9.0\n",
    "tabulate-0.9.0.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    "tabulate-0.9.0.dist-info/RECORD": "",
}


class Model(BaseHTTPRequestHandler):
    def reply(self, kind, body):
        self.send_response(200)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def do_GET(self):
        if not self.path.endswith(WHEEL_NAME):
            return self.reply("text/html", f'<!DOCTYPE html><a href="{WHEEL_NAME}">{WHEEL_NAME}</a>'.encode())
        wheel = io.BytesIO()
        with zipfile.ZipFile(wheel, "w") as archive:
            for name, text in WHEEL_FILES.items():
                archive.writestr(name, text)
        self.reply("application/zip", wheel.getvalue())

    def do_POST(self):
        last = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["messages"][-1]
        if self.path != "/v1/chat/completions" or self.headers["Authorization"] != sys.argv[2]:
            return self.send_error(401)
        call = {"id": "1", "type": "function", "function": {"name": "python", "arguments": json.dumps({"code": CODE})}}
        reply = {"content": last["content"]} if last["role"] == "tool" else {"content": None, "tool_calls": [call]}
        usage = {"prompt_tokens": 100, "completion_tokens": 20, "total_tokens": 120}
        body = json.dumps({"choices": [{"message": {"role": "assistant", **reply}}], "usage": usage})
        self.reply("application/json", body.encode())


server = HTTPServer(("127.0.0.2", 0), Model)
Path(sys.argv[1]).write_text(str(server.server_port))
server.serve_forever()
