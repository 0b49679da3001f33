"""A stand-in for a model's API, on loopback. It asks for one Python run, and answers with what that printed.

Usage: examples_model.py PORT_FILE AUTHORIZATION
"""

import json
import sys
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

CODE = """
import collections
rows = [line.split() for line in open("in/access.log")]
print(*collections.Counter(row[2] for row in rows if row[3] >= "500").most_common(), rows[0][4].lower(), end="")
"""


class Model(BaseHTTPRequestHandler):
    def do_POST(self):
        last = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["messages"][-1]
        if self.path != "/v1/chat/completions" or self.headers["Authorization"] != sys.argv[2]:
            return self.send_error(401)
        call = {"id": "1", "type": "function", "function": {"name": "python", "arguments": json.dumps({"code": CODE})}}
        reply = {"content": last["content"]} if last["role"] == "tool" else {"content": None, "tool_calls": [call]}
        body = json.dumps({"choices": [{"message": {"role": "assistant", **reply}}]}).encode()
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


server = HTTPServer(("127.0.0.1", 0), Model)
Path(sys.argv[1]).write_text(str(server.server_port))
server.serve_forever()
