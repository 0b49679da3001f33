#!/usr/bin/python3
"""Arguments: the URL of a server with no worker, whose job 1 has a large artifact `data`, and an admin token."""
import http.client
import sys
import time
from urllib.parse import urlsplit

URL = urlsplit(sys.argv[1])


def send(method, path, body=None, **headers):
    connection = http.client.HTTPConnection(URL.hostname, URL.port, timeout=120)
    connection.request(method, path, body, {"Authorization": f"Bearer {sys.argv[2]}", **headers})
    return connection


def fails(action, error):
    try:
        action()
    except error:
        return True
    return False


def drip():
    for _ in range(90):
        sender.send(b" ")
        time.sleep(1)


waiter = send("POST", "/v1/jobs?wait=50s", "command: a")
reader = send("GET", "/v1/jobs/1/artifacts/data")
sender = send("POST", "/v1/jobs", **{"Content-Length": "1000"})
assert fails(drip, ConnectionError)
assert b'"status":"queued"' in waiter.getresponse().read()
assert fails(reader.getresponse().read, (http.client.IncompleteRead, ConnectionError))
