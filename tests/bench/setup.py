#!/usr/bin/python3
"""A job whose package is in a stored set-up, against the same job with the package in its image, cold and warm."""

import argparse
import compileall
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from harness import SANDBATCH, Report, pool_is_full, run, test_host, wait_for

MODULES = 60
SITE_PACKAGES = "usr/lib/python3/dist-packages"


def prepare(folder):
    """Both jobs run in the same Debian root. One has the package there; the other gets it with `setup`."""
    package = folder / "layer" / SITE_PACKAGES / "sample"
    package.mkdir(parents=True)
    (package / "__init__.py").write_text("".join(f"from . import part{i}\n" for i in range(MODULES)))
    for i in range(MODULES):
        (package / f"part{i}.py").write_text("".join(f"def f{k}(x): return x + {k}\n" for k in range(200)))
    compileall.compile_dir(package, quiet=1)
    run("cp", os.environ["TEST_PYTHON_TAR"], folder / "with.tar")
    run("tar", "-rf", folder / "with.tar", "-C", folder / "layer", f"./{SITE_PACKAGES}/sample")
    run(SANDBATCH, "image", "import", "with", folder / "with.tar")
    run(SANDBATCH, "image", "import", "without", os.environ["TEST_PYTHON_TAR"])
    source = f"layer/{SITE_PACKAGES}/sample"
    (folder / "image.yaml").write_text("{image: with, script: import sample}")
    (folder / "setup.yaml").write_text(f"""image: without
script: import sample
setup:
  files: ["{source}/*.py"]
  run: site=$(python3 -m site --user-site); mkdir -p $site; cp -R {source} $site
""")
    return [folder / "image.yaml", folder / "setup.yaml"]


def ratio(name, manifests, rounds, settle):
    """They take turns, so that both meet the same machine."""
    times = [[], []]
    for manifest in manifests:
        run(SANDBATCH, "run", "-q", manifest)
    for _ in range(rounds):
        for manifest, samples in zip(manifests, times):
            settle()
            began = time.perf_counter()
            run(SANDBATCH, "run", "-q", manifest)
            samples.append((time.perf_counter() - began) * 1e3)
    in_image, in_setup = map(statistics.median, times)
    print(f"{name}: {in_image:.0f} ms with the package in the image, {in_setup:.0f} ms with it in a set-up")
    return in_setup / in_image


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=20)
    rounds, report = parser.parse_args().rounds, Report()
    with tempfile.TemporaryDirectory() as scratch, test_host("images.sh", Path(scratch, "images")):
        home = os.environ["SANDBATCH_HOME"] = f"{scratch}/home"
        manifests = prepare(Path(scratch))
        report.at_most("cold, set-up / image", ratio("cold", manifests, rounds, lambda: None), 1.2)
        with subprocess.Popen([SANDBATCH, "work", "--warm", "1"]) as worker:
            try:
                wait_for(Path(home, "run/serving").exists, "a worker")
                warm = ratio("warm", manifests, rounds, lambda: wait_for(lambda: pool_is_full(home, 2), "a full pool"))
            finally:
                worker.terminate()
        report.at_most("warm, set-up / image", warm, 1.2)
    sys.exit(report.missed)


if __name__ == "__main__":
    main()
