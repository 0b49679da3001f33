"""What must hold after chaos.py's kills, in the store, the state and the delivered folders."""

import contextlib
import os
import shutil
import sqlite3
import subprocess
from pathlib import Path

BATCH = 5  # jobs a submission
SETUP_FILES = 21
# A job that is interrupted six times ends as an error, and takes with it those that need it.
GIVEN_UP = "SELECT id FROM results WHERE status = 'error' AND attempts = 6"
SUBMITTED = "(SELECT * FROM results WHERE id NOT IN (SELECT id FROM setups))"

QUERIES = {
    "half a submission": f"SELECT labels FROM {SUBMITTED} GROUP BY labels HAVING count(*) <> {BATCH}",
    "not exactly one final result": """
        SELECT id FROM results WHERE finished_at IS NULL OR 1 <> (SELECT count(*) FROM events WHERE job_id = id
            AND kind IN ('succeeded', 'failed', 'timeout', 'oom', 'cancelled', 'rejected', 'skipped', 'error'))""",
    "a wrong result": f"""
        SELECT id, status, reason
        FROM {SUBMITTED} LEFT JOIN artifacts ON job_id = id AND attempt = attempts AND path = 'batch'
        WHERE (status, stdout, CAST(content AS TEXT)) IS NOT
            (iif(name = 'failer', 'failed', 'succeeded'), (labels ->> 'batch') || char(10), stdout)
        AND id NOT IN ({GIVEN_UP} UNION SELECT job_id FROM need WHERE needed_id IN ({GIVEN_UP}))""",
    "run again after it had ended": """
        SELECT id, a.status, a.reason FROM results JOIN attempts a ON job_id = id
        WHERE attempt < attempts AND a.status <> 'interrupted'""",
    "attempts that overlap": """
        SELECT job_id FROM attempts a JOIN attempts b USING (job_id)
        WHERE a.attempt < b.attempt AND (a.finished_at IS NULL OR a.finished_at > b.started_at)""",
    "a set-up built twice": "SELECT recipe FROM setups WHERE status = 'succeeded' GROUP BY recipe HAVING count(*) > 1",
    "half a set-up, or another one": f"""
        SELECT group_concat(DISTINCT stderr) FROM results WHERE name = 'user' AND status = 'succeeded'
        GROUP BY labels ->> 'recipe'
        HAVING count(DISTINCT stderr) > 1 OR stderr NOT GLOB '{SETUP_FILES} ' || (labels ->> 'recipe') || ' *'""",
}


class Record:
    def __init__(self, sandbatch, home, folder):
        self.sandbatch, self.home, self.folder = sandbatch, home, folder
        self.acknowledged = {}  # id: batch
        self.seen_whole = set()

    def spawn(self, *arguments, **options):
        return subprocess.Popen([self.sandbatch, *arguments, "--home", self.home], **options)

    def run(self, *arguments):
        return subprocess.check_output([self.sandbatch, *arguments, "--home", self.home], text=True)

    def query(self, sql):
        with contextlib.closing(sqlite3.connect(self.home / "sandbatch.db", timeout=60, isolation_level=None)) as db:
            return db.execute(sql).fetchall()

    def lost_jobs(self):
        stored = self.query("SELECT id, CAST(labels ->> 'batch' AS INTEGER) FROM results")
        return sorted(self.acknowledged.items() - set(stored))

    def lost_state(self):
        """The log has a line from each success and from nothing else, and each started from the one before."""
        counters = self.query("""SELECT state_version, labels ->> 'batch' FROM results
                                 WHERE name = 'counter' AND status = 'succeeded' ORDER BY 1""")
        log = enumerate(self.run("state", "get", "tally", "log").split())
        return sorted(set(counters) ^ set(log))

    def deliveries(self):
        return set(self.folder.glob("*/[0-9]*"))

    def is_whole(self, delivery):
        stored = self.query(f"""SELECT path, content FROM artifacts JOIN results ON id = job_id AND attempt = attempts
                                WHERE id = {delivery.name} AND finished_at IS NOT NULL""")
        return {file.name: file.read_bytes() for file in delivery.iterdir()} == dict(stored)

    def look_at_deliveries(self):
        """For the moment after a kill, before another worker has mended anything."""
        for delivery in self.deliveries() - self.seen_whole:
            assert self.is_whole(delivery), f"half a delivery: {delivery}"
            self.seen_whole.add(delivery)

    def lost_deliveries(self):
        """All that came from the command line are delivered, and nothing else is there."""
        jobs = self.query(f"SELECT name, id, status FROM {SUBMITTED} WHERE token IS NULL ORDER BY id")
        latest = {self.folder / name / "latest": str(job) for name, job, status in jobs if status == "succeeded"}
        wanted = {self.folder / name / str(job) for name, job, _ in jobs} | latest.keys()
        return [*(wanted ^ set(self.folder.glob("*/*"))),
                *(link for link, job in latest.items() if link.is_symlink() and os.readlink(link) != job)]

    def leftovers(self):
        found = [*(self.home / "tmp").glob("*"), *(self.home / "run/owners").glob("*")]
        found += Path("/sys/fs/cgroup").glob(f"**/sb-{self.query('SELECT id FROM store_identity')[0][0]}-*")
        found += [line for line in Path("/proc/mounts").read_text().splitlines() if str(self.home) in line]
        for path in Path("/proc").glob("[0-9]*/cmdline"):
            with contextlib.suppress(OSError):  # it has just ended
                found += [path] if f"{self.home}/run/".encode() in path.read_bytes() else []
        return found

    def checks(self):
        """Each gives what is wrong."""
        return {
            "a damaged database": lambda: [row for row in self.query("PRAGMA integrity_check") if row != ("ok",)],
            "an acknowledged job is missing": self.lost_jobs,
            **{fault: lambda sql=sql: self.query(sql) for fault, sql in QUERIES.items()},
            "a lost state update": self.lost_state,
            "half a delivery": lambda: [delivery for delivery in self.deliveries() if not self.is_whole(delivery)],
            "a delivery is missing or left over": self.lost_deliveries,
            "left behind": self.leftovers,
        }

    def check(self):
        for fault, find in self.checks().items():
            assert not (found := find()), f"{fault}: {found[:5]}"
        assert self.count("attempts WHERE status = 'interrupted'"), "no kill hit a running job, so this showed nothing"

    def count(self, rows):
        return self.query(f"SELECT count(*) FROM {rows}")[0][0]

    def summary(self):
        interrupted = self.count("attempts WHERE status = 'interrupted'")
        return (f"{len(self.acknowledged)} jobs acknowledged, {self.count(SUBMITTED)} stored, "
                f"{self.count('results WHERE token IS NOT NULL')} over HTTP, {len(self.deliveries())} delivered; "
                f"{self.count('setups')} set-ups; {self.count('states')} versions of the state; "
                f"{interrupted} attempts interrupted")

    def check_the_checks(self):
        """Spoils the store and the deliveries, in one way after another."""
        user = "(SELECT max(id) FROM job WHERE name = 'user')"
        answered = ", ".join(map(str, self.acknowledged))
        for fault, damage in {
            "a lost state update": lambda: self.run("state", "rollback", "tally"),
            "half a delivery": lambda: next(self.folder.glob("wide/[0-9]*/f149")).unlink(),
            "a delivery is missing or left over": lambda: shutil.rmtree(next(self.folder.glob("failer/[0-9]*"))),
            "half a set-up, or another one": lambda: self.query(
                f"UPDATE attempt SET stderr_raw = substr(stderr_raw, 2) WHERE job_id = {user}"),
            "a set-up built twice": lambda: self.query(
                "UPDATE job SET spec = (SELECT spec FROM job WHERE id = 1) WHERE id IN (SELECT job_id FROM setup)"),
            "an acknowledged job is missing": lambda: self.query(
                f"DELETE FROM job WHERE id = (SELECT max(id) FROM job WHERE token <> '' AND id IN ({answered}))"),
        }.items():
            find = self.checks()[fault]
            assert not find()
            damage()
            assert find(), f"the check for this cannot fail: {fault}"
