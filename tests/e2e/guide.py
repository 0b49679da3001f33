"""Follows a guide of docs/guides/ as a reader would, in a copy of its example that it makes in the working folder.

The guide's `sh` blocks are run with the sandbatch on PATH, and must print its `text` blocks. Any other block must stand
in a file of the example. examples_model.py stands in for a model's API and for the package index. For a
guide that uses git, guide_forge.py does, with the repositories in the working folder's forge/.

Usage: guide.py GUIDE
"""

import contextlib
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import guide_forge

KEY = "made-up-key-of-the-guide"


@contextlib.contextmanager
def stand_in(policy):
    """Starts the server, and edits the policy as the reader is told to."""
    command = [sys.executable, Path(__file__).with_name("examples_model.py"), "/dev/stdout", "Bearer " + KEY]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as server:
        try:
            url = f"http://127.0.0.2:{int(os.read(server.stdout.fileno(), 16))}"
            setup = f"setup: {{pip_index: '{url}/simple', private: [127.0.0.2]}}"
            text = policy.read_text().replace("https://api.example.org", url)
            policy.write_text(re.sub(r"(?m)^setup: .*", setup, text))
            yield
        finally:
            server.terminate()


def follow(guide):
    text = guide.read_text("utf-8")
    example = guide.parent / re.search(r"Work in a copy of\s\[.*?\]\((.*?)\)", text)[1]
    blocks = re.findall(r"^```(\w+)\n(.*?)^```", text, re.S | re.M)
    files = [file.read_text("utf-8") for file in example.iterdir() if file.is_file()]
    for kind, block in blocks:
        if kind not in ("sh", "text") and not any(block in file for file in files):
            sys.exit(f"no file of {example.name} has:\n{block}")

    os.chdir(shutil.copytree(example, example.name))
    script = "".join(block for kind, block in blocks if kind == "sh")
    with contextlib.ExitStack() as servers:
        if "$GIT_LOGIN" in script:
            script = servers.enter_context(guide_forge.stand_in(Path("../forge").resolve(), KEY))(script)
        elif "$LLM_KEY" in script:
            servers.enter_context(stand_in(Path("policy.yaml")))
        done = subprocess.run(["bash", "-ec", f"LLM_KEY={KEY}\n{script}"], stdout=subprocess.PIPE, text=True)
    print(done.stdout)
    for kind, block in blocks:
        if kind == "text" and block.strip() not in done.stdout:
            sys.exit(f"the commands did not print:\n{block}")
    sys.exit(done.returncode)


follow(Path(sys.argv[1]).resolve())
