"""Writes one wheel and one npm tarball, both called `squares`, into a folder."""

import io
import json
import sys
import tarfile
import zipfile
from pathlib import Path

folder = Path(sys.argv[1])
with zipfile.ZipFile(folder / "squares-1.0-py3-none-any.whl", "w") as wheel:
    wheel.writestr("squares.py", "def of(values): return [v * v for v in values]\ndef main(): print(of([7]))\n")
    for name, text in {
        "METADATA": "Metadata-Version: 2.1\nName: squares\nVersion: 1.0\n",
        "WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        "entry_points.txt": "[console_scripts]\nsquares = squares:main\n",
        "RECORD": "",
    }.items():
        wheel.writestr(f"squares-1.0.dist-info/{name}", text)

with tarfile.open(folder / "squares-1.0.0.tgz", "w:gz") as tarball:
    for name, text in {
        "package.json": json.dumps({"name": "squares", "version": "1.0.0"}),
        "index.js": "module.exports = v => v * v;\n",
    }.items():
        member = tarfile.TarInfo(f"package/{name}")
        member.size = len(text)
        tarball.addfile(member, io.BytesIO(text.encode()))
