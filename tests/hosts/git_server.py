"""Serves the bare repositories of a folder through git's own http-backend.

Usage: git_server.py ADDRESS NAME FOLDER [PEM]

It writes its ADDRESS:PORT to NAME.at, and a line for each request to NAME.log: the method, the path, the login or -,
and the size of the answer. What is below /private/ needs the login in $GIT_LOGIN, and only there can one push.
/moved/HOST/PATH redirects to http://HOST/PATH.
"""

import base64
import os
import ssl
import subprocess
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

address, name, folder, *pem = sys.argv[1:]


class Handler(BaseHTTPRequestHandler):
    def answer(self, login):
        path, _, query = self.path.partition("?")
        request = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if path.startswith("/moved/"):
            return {"Status": "301", "Location": "http://" + self.path[len("/moved/"):]}, b""
        if path.startswith("/private/") and login != os.environ["GIT_LOGIN"]:
            return {"Status": "401", "WWW-Authenticate": 'Basic realm="git"'}, b""
        env = {
            "GIT_PROJECT_ROOT": folder, "GIT_HTTP_EXPORT_ALL": "1", "PATH": os.environ["PATH"], "PATH_INFO": path,
            "QUERY_STRING": query, "REQUEST_METHOD": self.command, "CONTENT_TYPE": self.headers.get("Content-Type", ""),
            "REMOTE_USER": "pusher" if path.startswith("/private/") else "",
        }
        output = subprocess.run(["git", "http-backend"], env=env, input=request, capture_output=True).stdout
        head, _, body = output.partition(b"\r\n\r\n")
        return dict(line.split(": ", 1) for line in head.decode().split("\r\n")), body

    def do_GET(self):
        login = base64.b64decode(self.headers.get("Authorization", "").partition(" ")[2]).decode()
        headers, body = self.answer(login)
        with open(name + ".log", "a") as log:
            print(self.command, self.path, login or "-", len(body), file=log)
        self.send_response(int(headers.pop("Status", "200")[:3]))
        for header in {**headers, "Content-Length": str(len(body))}.items():
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(body)

    do_POST = do_GET

    def log_message(self, *arguments):
        pass


server = ThreadingHTTPServer((address, 0), Handler)
if pem:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(pem[0])
    server.socket = context.wrap_socket(server.socket, server_side=True)
Path(name + ".at").write_text(f"{address}:{server.server_port}")
server.serve_forever()
