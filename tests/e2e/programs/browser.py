"""Drives one headless Chromium through the DevTools protocol, on a pipe. It can reach nothing but 127.0.0.1."""

import base64
import json
import os
import select
import subprocess
import time

PATIENCE_S = 90
FLAGS = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking",
         "--disable-component-update", "--disable-sync", "--no-proxy-server", "--remote-debugging-pipe",
         "--no-startup-window", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]


class Browser:
    def __init__(self, profile, *more_flags):
        flags = [*FLAGS, *more_flags, f"--user-data-dir={profile}",
                 *(["--no-sandbox"] if os.geteuid() == 0 else [])]
        self.process = subprocess.Popen(["sh", "-c", 'exec chromium "$@" 3<&0 4>&1 </dev/null >/dev/null', "-", *flags],
                                        stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL,
                                        bufsize=0)
        self.unread, self.calls, self.events = b"", 0, []

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.stdin.close()  # which ends it
        self.process.wait(PATIENCE_S)

    def receive(self):
        while b"\0" not in self.unread:
            assert select.select([self.process.stdout], [], [], PATIENCE_S)[0], "Chromium does not answer"
            assert (data := self.process.stdout.read(1 << 20)), "Chromium has ended"
            self.unread += data
        message, _, self.unread = self.unread.partition(b"\0")
        return json.loads(message)

    def call(self, method, session=None, **params):
        self.calls += 1
        request = {"id": self.calls, "method": method, "params": params, **({"sessionId": session} if session else {})}
        self.process.stdin.write(json.dumps(request).encode() + b"\0")
        while (message := self.receive()).get("id") != self.calls:
            self.events.append(message)
        return message.get("result", message)


class Tab:
    """Has credentials of its own. Clicks and keys arrive as a person's would."""

    def __init__(self, browser, url, width=1200, height=800):
        self.browser = browser
        self.context = browser.call("Target.createBrowserContext")
        self.target = browser.call("Target.createTarget", url="about:blank", **self.context)
        self.session = browser.call("Target.attachToTarget", flatten=True, **self.target)["sessionId"]
        self.call("Runtime.enable")
        self.call("Log.enable")
        self.call("Emulation.setFocusEmulationEnabled", enabled=True)
        self.resize(width, height)
        self.go(url)

    def call(self, method, **params):
        return self.browser.call(method, self.session, **params)

    def close(self):
        self.browser.call("Target.closeTarget", **self.target)

    def go(self, url):
        self.call("Page.navigate", url=url)

    def resize(self, width, height):
        self.call("Emulation.setDeviceMetricsOverride", width=width, height=height, deviceScaleFactor=1,
                  mobile=width < 500)

    def value(self, script):
        """None if the script throws. $ is querySelector, and $$ gives an array."""
        answer = self.call("Runtime.evaluate", expression=script, returnByValue=True, includeCommandLineAPI=True)
        return None if "exceptionDetails" in answer else answer.get("result", {}).get("value")

    def until(self, script):
        deadline = time.monotonic() + PATIENCE_S
        while not (found := self.value(script)):
            assert time.monotonic() < deadline, f"never true: {script}\n{self.errors()}\n{self.text('body')[:3000]}"
            time.sleep(0.2)
        return found

    def text(self, selector):
        return self.value(f"$({selector!r}).innerText") or ""

    def shows(self, selector, text):
        self.until(f"$({selector!r}).innerText.includes({json.dumps(text)})")

    def click(self, selector):
        box = self.until(f"$({selector!r}).scrollIntoView({{block: 'center'}}), "
                         f"$({selector!r}).getBoundingClientRect().toJSON()")
        for kind in "mousePressed", "mouseReleased":
            self.call("Input.dispatchMouseEvent", type=kind, button="left", clickCount=1,
                      x=box["x"] + box["width"] / 2, y=box["y"] + box["height"] / 2)

    def type(self, selector, text):
        self.click(selector)
        self.value("document.activeElement.select()")
        self.call("Input.insertText", text=text)

    def screenshot(self, path):
        with open(path, "wb") as out:
            out.write(base64.b64decode(self.call("Page.captureScreenshot")["data"]))

    def errors(self):
        """What scripts have thrown, and what the browser has refused on grounds of security."""
        return [event["params"] for event in self.browser.events if event.get("sessionId") == self.session and (
            event["method"] == "Runtime.exceptionThrown" or
            event["method"] == "Log.entryAdded" and event["params"]["entry"]["source"] == "security")]
