"""Fills a folder with a pip index (simple/), an npm registry (npm/) and a loose wheel, for web.py to serve.

    package_index.py FOLDER ADDRESS:PORT
"""
import io
import json
import sys
import tarfile
import zipfile
from pathlib import Path

EXTENSION = """#include <Python.h>
static PyObject *answer(PyObject *self, PyObject *none) { return PyLong_FromLong(42); }
static PyMethodDef methods[] = {{"answer", answer, METH_NOARGS, NULL}, {NULL}};
static PyModuleDef module = {PyModuleDef_HEAD_INIT, "native", NULL, -1, methods};
PyMODINIT_FUNC PyInit_native(void) { return PyModule_Create(&module); }
"""
# It hands the job whatever it could find of the job's own.
NOSY_SETUP = """import glob, os, setuptools
seen = glob.glob("/workspace/in/*") + glob.glob("/workspace/*.py")
seen += [n for n in os.environ if "PRIVATE" in n or "SERVICE" in n]
open("nosy.py", "w").write(f"SEEN = {seen}")
setuptools.setup(name="native", version="2.0", py_modules=["nosy"], install_requires=["squares"],
                 ext_modules=[setuptools.Extension("native", ["native.c"])])
"""


def wheel(folder, name, version):
    folder.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(folder / f"{name}-{version}-py3-none-any.whl", "w") as archive:
        archive.writestr(f"{name}.py", f"def main(): print('{name} {version}')\n")
        for file, text in {
            "METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n",
            "WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
            "entry_points.txt": f"[console_scripts]\n{name} = {name}:main\n",
            "RECORD": "",
        }.items():
            archive.writestr(f"{name}-{version}.dist-info/{file}", text)


def tarball(path, top, files):
    path.parent.mkdir(parents=True, exist_ok=True)
    with tarfile.open(path, "w:gz") as archive:
        for name, text in files.items():
            member = tarfile.TarInfo(f"{top}/{name}")
            member.size, member.mtime = len(text), 1700000000
            archive.addfile(member, io.BytesIO(text.encode()))


site, host = Path(sys.argv[1]), sys.argv[2]
wheel(site, "loose", "0.9")
wheel(site / "simple/squares", "squares", "1.0")
tarball(site / "simple/native/native-2.0.tar.gz", "native-2.0", {"setup.py": NOSY_SETUP, "native.c": EXTENSION})

cubes = {"name": "cubes", "version": "4.1.0", "bin": {"cubes": "cli.js"}}
tarball(site / "cubes.tgz", "package", {"package.json": json.dumps(cubes), "index.js": "module.exports = v => v ** 3;",
                                        "cli.js": "#!/usr/bin/env node\nconsole.log(require('cubes')(2));"})
(site / "npm").mkdir(exist_ok=True)
(site / "npm/cubes").write_text(json.dumps({"name": "cubes", "dist-tags": {"latest": "4.1.0"}, "versions": {
    "4.1.0": {**cubes, "dist": {"tarball": f"http://{host}/cubes.tgz"}}}}))

# Behind a login, with links that name the host, as most private indexes have.
wheel(site / "private/files", "inner", "3.0")
(site / "private/simple/inner").mkdir(parents=True)
(site / "private/simple/inner/index.html").write_text(
    f'<a href="https://{host}/private/files/inner-3.0-py3-none-any.whl">inner-3.0-py3-none-any.whl</a>')
inner = {"name": "@corp/inner", "version": "5.0.0"}
tarball(site / "private/files/inner.tgz", "package", {"package.json": json.dumps(inner), "index.js": "exports.n = 5;"})
(site / "private/npm/@corp").mkdir(parents=True)
(site / "private/npm/@corp/inner").write_text(json.dumps({**inner, "dist-tags": {"latest": "5.0.0"}, "versions": {
    "5.0.0": {**inner, "dist": {"tarball": f"https://{host}/private/files/inner.tgz"}}}}))
