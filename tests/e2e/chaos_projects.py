"""The submissions of chaos.py that have files: a Dockerfile, a repository, a cached job, and a root job that runs only
after a `resume`."""

import json
import subprocess
from pathlib import Path

DOCKERFILE = """FROM tiny
COPY recipe /layer/
RUN for i in 1 2 3 4 5 6 7 8 9; do echo $i >/layer/$i; done
"""
JOBS = [
    {"name": "flaky", "state": {"name": "tried-NUMBER", "keep": "always"},
     "command": "MARK; test -e $SANDBATCH_STATE/tried || { touch $SANDBATCH_STATE/tried; exit 7; }"},
    {"name": "root", "user": "root", "inputs": [{"from": "flaky"}],
     "command": "cat in/flaky/batch >>/etc/chaos; echo $(id -u) $(cat /etc/chaos) >&2; MARK"},
    {"name": "built", "image": {"build": "context"},
     "command": "set -- /layer/*; read recipe </layer/recipe; echo $# $recipe >&2; MARK"},
    {"name": "patcher", "code": [{"repo": "app", "patch": True}], "command": "echo NUMBER >>app/file; MARK"},
    {"name": "cached", "cache": True, "priority": 1, "command": "echo RECIPE $(date +%N) | tee out/batch"},
]


class Projects:
    def __init__(self, record, folder):
        self.folder = folder
        (folder / "context").mkdir(parents=True)
        (folder / "context/Dockerfile").write_text(DOCKERFILE)
        subprocess.run(["bash", "-ec", """. "$0"; tiny_root tiny
            git init -q app; echo first >app/file; git -C app add file
            git -C app -c user.name=test -c user.email=test@localhost commit -qm first""",
                        Path(__file__).resolve().with_name("images.bash")], cwd=folder, check=True)
        record.run("image", "import", "tiny", folder / "tiny")

    def manifest(self, batch, recipe):
        """Writes it, and gives its path. Projects with the same recipe share their image and their cached job."""
        (self.folder / "context/recipe").write_text(f"{recipe}\n")
        labels = {"batch": "NUMBER", "project": "RECIPE"}
        text = json.dumps([{**job, "labels": labels} for job in JOBS])
        text = text.replace("MARK", "echo NUMBER >$SANDBATCH_OUT/batch; echo NUMBER")
        path = self.folder / "job.yaml"
        path.write_text(text.replace("NUMBER", str(batch)).replace("RECIPE", str(recipe)))
        return path
