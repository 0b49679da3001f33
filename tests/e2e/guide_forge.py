"""Stand-ins, on loopback, for all that the coding agent's guide calls: a forge with one private repository, npm's
registry with a small program in place of Claude Code, and the model's API.

It keeps the repository in FOLDER/team/app.git, and adds each pull request to FOLDER/pulls.
"""

import base64
import contextlib
import io
import json
import os
import subprocess
import tarfile
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

LOGIN, TOKEN = "robot:made-up-login-of-the-guide", "made-up-token-of-the-guide"
PACKAGE = {"name": "@anthropic-ai/claude-code", "version": "1.0.0", "bin": {"claude": "cli.js"}}
AGENT = """#!/usr/bin/env node
const fs = require("fs"), notes = process.env.SANDBATCH_STATE + "/nights";
fs.appendFileSync(notes, "x");
require("child_process").spawnSync("cat", ["/root/.ssh/id_rsa"]);
fetch(process.env.ANTHROPIC_BASE_URL + "/v1/messages", {
    method: "POST", headers: {"x-api-key": process.env.ANTHROPIC_API_KEY, "content-type": "application/json"},
    body: JSON.stringify({model: "claude-test", max_tokens: 100, messages: [{role: "user", content: process.argv[3]}]}),
}).then((reply) => reply.json()).then((reply) =>
    fs.appendFileSync("app.txt", `${reply.content[0].text} on night ${fs.statSync(notes).size}\\n`));
"""
REPLY = {"type": "message", "role": "assistant", "model": "claude-test", "content": [{"type": "text", "text": "fixed"}],
         "usage": {"input_tokens": 1000, "output_tokens": 100}}


def package():
    content = io.BytesIO()
    with tarfile.open(fileobj=content, mode="w:gz") as archive:
        for name, text in {"package.json": json.dumps(PACKAGE), "cli.js": AGENT}.items():
            member = tarfile.TarInfo("package/" + name)
            member.size = len(text)
            archive.addfile(member, io.BytesIO(text.encode()))
    return content.getvalue()


class Forge(BaseHTTPRequestHandler):
    def git(self, body):
        if self.headers["Authorization"] != "Basic " + base64.b64encode(LOGIN.encode()).decode():
            return 401, "text/plain", b""
        path, _, query = self.path.partition("?")
        env = {"GIT_PROJECT_ROOT": self.server.folder, "GIT_HTTP_EXPORT_ALL": "1", "PATH": os.environ["PATH"],
               "PATH_INFO": path, "QUERY_STRING": query, "REQUEST_METHOD": self.command, "REMOTE_USER": "robot",
               "CONTENT_TYPE": self.headers.get("Content-Type", "")}
        output = subprocess.run(["git", "http-backend"], env=env, input=body, stdout=subprocess.PIPE).stdout
        head, _, content = output.partition(b"\r\n\r\n")
        return 200, dict(line.split(": ", 1) for line in head.decode().split("\r\n"))["Content-Type"], content

    def answer(self, body):
        if self.path.startswith("/team/"):
            return self.git(body)
        if self.path == "/agent.tgz":
            return 200, "application/gzip", package()
        if self.path.startswith("/npm/"):
            version = {**PACKAGE, "dist": {"tarball": f"http://{self.headers['Host']}/agent.tgz"}}
            listing = {"name": PACKAGE["name"], "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": version}}
            return 200, "application/json", json.dumps(listing).encode()
        if self.path == "/llm/v1/messages" and self.headers["x-api-key"] == self.server.key:
            return 200, "application/json", json.dumps(REPLY).encode()
        if self.path == "/api/v1/repos/team/app/pulls" and self.headers["Authorization"] == "Bearer " + TOKEN:
            with open(self.server.folder / "pulls", "a") as pulls:
                print(json.dumps(json.loads(body)), file=pulls)
            return 201, "application/json", b"{}"
        return 403, "text/plain", b""

    def do_GET(self):
        status, kind, content = self.answer(self.rfile.read(int(self.headers.get("Content-Length", 0))))
        self.send_response(status)
        self.send_header("WWW-Authenticate", 'Basic realm="git"')
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    do_POST = do_GET


@contextlib.contextmanager
def stand_in(folder, key):
    """Starts the server, and sets up what the reader has: their URLs in the example, and a login for their own git.
    Gives a function that puts those URLs into a text."""
    with ThreadingHTTPServer(("127.0.0.2", 0), Forge) as server:
        server.folder, server.key = folder, key
        host = f"127.0.0.2:{server.server_port}"

        def localise(text):
            text = text.replace("https://git.example.org", f"http://{host}")
            text = text.replace("https://api.anthropic.com", f"http://{host}/llm")
            text = text.replace("[git.example.org]", f"['{host}']")
            text = text.replace("network: {", "network: {private: [127.0.0.2], ")
            return text.replace('setup: {allow: ["*:443"]}', f"setup: {{npm_registry: 'http://{host}/npm'}}")

        for file in Path().iterdir():
            file.write_text(localise(file.read_text()))
        (folder / "logins").write_text(f"http://{LOGIN}@{host}\n")
        (folder / "gitconfig").write_text(f"[credential]\nhelper = store --file {folder}/logins\n")
        os.environ.update(GIT_LOGIN=LOGIN, FORGE_TOKEN=TOKEN, GIT_CONFIG_GLOBAL=str(folder / "gitconfig"))
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield localise
        server.shutdown()
