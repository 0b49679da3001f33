#!/usr/bin/python3
"""Goes past each limit of a server that has no worker. Arguments: its URL, an admin token, its process id, and
another token."""
import http.client
import json
import os
import resource
import socket
import sys
import time
from urllib.parse import urlsplit

URL, TOKEN, PID = urlsplit(sys.argv[1]), sys.argv[2], sys.argv[3]
AUTHORIZATION = {"Authorization": f"Bearer {TOKEN}"}
resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)


def send(method, path, body=None, **headers):
    connection = http.client.HTTPConnection(URL.hostname, URL.port, timeout=120)
    connection.request(method, path, body, {**AUTHORIZATION, **{k.replace("_", "-"): v for k, v in headers.items()}})
    return connection


def answer(connection):
    reply = connection.getresponse()
    body = reply.read().decode()
    connection.close()
    return reply.status, body


def expect(status, text, connection):
    got = answer(connection)
    assert got[0] == status and text in got[1], got


def descriptors():
    return len(os.listdir(f"/proc/{PID}/fd"))


def eventually(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline, f"never happened; the server has {descriptors()} descriptors"
        time.sleep(0.05)


def is_cut_off(client):
    try:
        client.send(b"x")
        return not client.recv(1, socket.MSG_DONTWAIT)
    except BlockingIOError:
        return False
    except ConnectionError:
        return True


idle = descriptors()
dripping = socket.create_connection((URL.hostname, URL.port))
dripping.send(b"GET /healthz HTTP/1.1\r\nSlow: ")

# The first is refused by its header alone, with no byte of the body sent.
expect(413, "256M", send("POST", "/v1/jobs", Content_Length=str(1 << 40)))
expect(413, "64K", send("POST", "/v1/query", b" " * 100_000))
expect(413, "64K", send("POST", "/v1/query", iter([b" " * 10_000] * 10)))
expect(431, '"code":"too_large"', send("GET", "/healthz", Long="x" * 33_000))

# A client that leaves frees its place. The others are woken by their own job alone.
jobs = json.loads(answer(send("POST", "/v1/jobs", '[{"command": "a"}, {"command": "b"}]'))[1])["jobs"]
waiters = [send("GET", f"/v1/jobs/{jobs[i % 2]['id']}?wait=1h") for i in range(500)]
eventually(lambda: descriptors() >= idle + 3 * 500)
assert descriptors() < idle + 3 * 500 + 20
for leaving in waiters[::2]:
    leaving.close()
eventually(lambda: descriptors() < idle + 3 * 250 + 20)
expect(200, "cancelled", send("POST", f"/v1/jobs/{jobs[1]['id']}/cancel"))
for staying in waiters[1::2]:
    expect(200, '"status":"cancelled"', staying)

eventually(lambda: is_cut_off(dripping))
eventually(lambda: descriptors() < idle + 5)

crowd = []
for _ in range(1024):  # each is answered, and so may stay for more than a minute
    crowd.append(send("GET", "/v1/jobs?name=none"))
    assert crowd[-1].getresponse().status == 200
expect(503, "1024 connections open, which is its share", send("GET", "/v1/jobs"))
# Nor can callers with no token keep anyone out: the oldest of them give way.
silent = [socket.create_connection((URL.hostname, URL.port)) for _ in range(1300)]
expect(200, "ok", send("GET", "/healthz"))
expect(200, "jobs", send("GET", "/v1/jobs", Authorization=f"Bearer {sys.argv[4]}"))
assert is_cut_off(silent[0])
for member in crowd + silent:
    member.close()
eventually(lambda: answer(send("GET", "/v1/jobs"))[0] == 200)
