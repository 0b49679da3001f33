"""Lays out an npm registry with the agents' real packages, for tests/hosts/web.py to serve on loopback.

    registry.py FOLDER ADDRESS:PORT

`npm ci` must have run beside this file. None of the packages' code runs here.
"""
import json
import subprocess
import sys
from pathlib import Path

# Optional, and their install scripts would download Node's headers.
LEFT_OUT = {"node-pty", "@github/keytar", "nan", "node-addon-api"}

here, site, host = Path(__file__).parent.resolve(), Path(sys.argv[1]), sys.argv[2]
tarballs = here / "node_modules/.tarballs"
tarballs.mkdir(exist_ok=True)
site.mkdir(parents=True, exist_ok=True)
(site / "tarballs").symlink_to(tarballs)

pages = {}
for folder in json.loads((here / "node_modules/.package-lock.json").read_text())["packages"]:
    package = json.loads((here / folder / "package.json").read_text())
    name, version = package["name"], package["version"]
    if name in LEFT_OUT:
        continue
    file = f"{name.lstrip('@').replace('/', '-')}-{version}.tgz"
    if not (tarballs / file).exists():
        subprocess.run(["npm", "pack", "--silent", "--prefer-offline", "--pack-destination", tarballs,
                        f"{name}@{version}"], cwd=here, check=True)
    page = pages.setdefault(name, {"name": name, "dist-tags": {}, "versions": {}})
    page["versions"][version] = {**package, "dist": {"tarball": f"http://{host}/tarballs/{file}"}}
    if "-" not in version:
        page["dist-tags"]["latest"] = version

for name, page in pages.items():
    (site / "npm" / name).parent.mkdir(parents=True, exist_ok=True)
    (site / "npm" / name).write_text(json.dumps(page))
