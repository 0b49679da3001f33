"""What must hold after chaos.py's kills, in the store, the state and the delivered folders."""

import contextlib
import os
import shutil
import sqlite3
import subprocess
from pathlib import Path

BATCH = 5  # jobs a submission
SETUP_FILES, LAYER_FILES = 21, 10
# A job that is interrupted six times ends as an error, and takes with it those that need it.
GIVEN_UP = "SELECT id FROM results WHERE status = 'error' AND attempts = 6"
SUBMITTED = "(SELECT * FROM results WHERE id NOT IN (SELECT id FROM setups))"

QUERIES = {
    "half a submission, or one stored twice": f"""
        SELECT labels FROM {SUBMITTED} WHERE parent_id IS NULL GROUP BY labels HAVING count(*) <> {BATCH}""",
    "not exactly one final result": """
        SELECT id FROM results WHERE finished_at IS NULL OR 1 <> (SELECT count(*) FROM events WHERE job_id = id
            AND kind IN ('succeeded', 'failed', 'timeout', 'oom', 'cancelled', 'rejected', 'skipped', 'error'))""",
    "a wrong result": f"""
        SELECT id, status, reason
        FROM {SUBMITTED} LEFT JOIN artifacts ON job_id = id AND attempt = attempts AND path = 'batch'
        WHERE (status, stdout, CAST(content AS TEXT)) IS NOT
            (iif(name = 'failer', 'failed', 'succeeded'), (labels ->> 'batch') || char(10), stdout)
        AND latest AND name <> 'cached'
        AND id NOT IN ({GIVEN_UP} UNION SELECT job_id FROM need WHERE needed_id IN ({GIVEN_UP}))""",
    "run again after it had ended": """
        SELECT id, a.status, a.reason FROM results JOIN attempts a ON job_id = id
        WHERE attempt < attempts AND a.status <> 'interrupted'""",
    "attempts that overlap": """
        SELECT job_id FROM attempts a JOIN attempts b USING (job_id)
        WHERE a.attempt < b.attempt AND (a.finished_at IS NULL OR a.finished_at > b.started_at)""",
    "a set-up built twice": """
        SELECT recipe FROM setups WHERE status = 'succeeded' GROUP BY recipe HAVING count(*) > 1""",
    "half a set-up, or another one": f"""
        SELECT group_concat(DISTINCT stderr) FROM results WHERE name = 'user' AND status = 'succeeded'
        GROUP BY labels ->> 'recipe'
        HAVING count(DISTINCT stderr) > 1 OR stderr NOT GLOB '{SETUP_FILES} ' || (labels ->> 'recipe') || ' *'""",
    "a root job that was not root, or saw another's files": """
        SELECT id, stderr FROM results WHERE name = 'root' AND status = 'succeeded'
        AND stderr IS NOT '0 ' || (labels ->> 'batch') || char(10)""",
    "half an image, or another one": f"""
        SELECT id, stderr FROM results WHERE name = 'built' AND status = 'succeeded'
        AND stderr IS NOT '{LAYER_FILES} ' || (labels ->> 'project') || char(10)""",
    "a wrong patch": """
        SELECT id, content
        FROM results LEFT JOIN artifacts ON job_id = id AND attempt = attempts AND path = 'changes.patch'
        WHERE name = 'patcher' AND status = 'succeeded' AND (CAST(content AS TEXT) GLOB
            '*@@ -1 +1,2 @@? first?+' || (labels ->> 'batch') || char(10)) IS NOT 1""",
    "a wrong result from the cache": """
        SELECT id, stdout FROM results copy LEFT JOIN artifacts ON job_id = id AND attempt = attempts
        WHERE name = 'cached' AND latest AND (CAST(content AS TEXT) IS NOT stdout OR NOT EXISTS (
            SELECT 1 FROM results ran WHERE ran.id = coalesce(copy.cached_from, copy.id) AND ran.status = 'succeeded'
            AND ran.stdout = copy.stdout AND ran.stdout GLOB (copy.labels ->> 'project') || ' *'))""",
    "repaired twice, or without need": """
        SELECT old.id FROM results old JOIN results new ON new.parent_id = old.id
        GROUP BY old.id HAVING count(*) > 1 OR old.status = 'succeeded' OR old.latest""",
    "a run that miscounts its jobs": """
        SELECT id FROM runs WHERE finished_at IS NULL OR (jobs, succeeded) IS NOT
            (SELECT count(*), sum(status = 'succeeded') FROM results WHERE run_id = runs.id AND latest)""",
}
# Without one of each, the checks above would show nothing.
MUST_HAPPEN = {
    "a kill hit a running job": "attempts WHERE status = 'interrupted'",
    "a job came from the cache": "results WHERE cached_from",
    "a repair ran a root job": "results WHERE name = 'root' AND status = 'succeeded' AND parent_id",
    "a remote job ran in a built image": "results WHERE name = 'built' AND status = 'succeeded' AND token > ''",
}


class Record:
    def __init__(self, sandbatch, home, folder):
        self.sandbatch, self.home, self.folder = sandbatch, home, folder
        self.acknowledged = {}  # id: batch
        self.told = {}  # batch: the rows that its remote client printed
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

    def misinformed_clients(self):
        def stored(batch):
            return self.query(f"""SELECT id, status, stdout FROM results
                                  WHERE labels ->> 'batch' = '{batch}' AND parent_id IS NULL ORDER BY id""")

        return [rows for batch, rows in self.told.items()
                if sorted((row["id"], row["status"], row["stdout"]) for row in rows) != stored(batch)]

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
        """All that came from the local command line are delivered, with their repairs, and nothing else is there."""
        jobs = self.query("""SELECT name, id, status FROM results
                             WHERE run_id IN (SELECT id FROM runs WHERE token IS NULL) ORDER BY id""")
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
            "a remote client printed another result": self.misinformed_clients,
            "a lost state update": self.lost_state,
            "half a delivery": lambda: [delivery for delivery in self.deliveries() if not self.is_whole(delivery)],
            "a delivery is missing or left over": self.lost_deliveries,
            "left behind": self.leftovers,
        }

    def check(self):
        for fault, find in self.checks().items():
            assert not (found := find()), f"{fault}: {found[:5]}"
        for what, rows in MUST_HAPPEN.items():
            assert self.count(rows), f"this showed nothing, since it never happened that {what}"

    def count(self, rows):
        return self.query(f"SELECT count(*) FROM {rows}")[0][0]

    def summary(self):
        interrupted = self.count("attempts WHERE status = 'interrupted'")
        return (f"{len(self.acknowledged)} jobs acknowledged, {self.count(SUBMITTED)} stored, "
                f"{self.count('results WHERE token IS NOT NULL')} over HTTP, {len(self.deliveries())} delivered; "
                f"{self.count('setups')} set-ups; {self.count('states')} versions of the state; "
                f"{self.count('results WHERE parent_id')} repaired, {self.count('results WHERE cached_from')} cached; "
                f"{interrupted} attempts interrupted")

    def check_the_checks(self):
        """Spoils the store and the deliveries, in one way after another."""
        def newest(name, condition="1"):
            return f"(SELECT max(id) FROM job WHERE name = '{name}' AND {condition})"

        def cut(stream, job):
            return lambda: self.query(f"UPDATE attempt SET {stream}_raw = substr({stream}_raw, 2) WHERE job_id = {job}")

        answered = ", ".join(map(str, self.acknowledged))
        for fault, damage in {
            "a lost state update": lambda: self.run("state", "rollback", "tally"),
            "half a delivery": lambda: next(self.folder.glob("wide/[0-9]*/f149")).unlink(),
            "a delivery is missing or left over": lambda: shutil.rmtree(next(self.folder.glob("failer/[0-9]*"))),
            "half a set-up, or another one": cut("stderr", newest("user")),
            "a root job that was not root, or saw another's files": cut("stderr", newest("root")),
            "half an image, or another one": cut("stderr", newest("built")),
            "a remote client printed another result": cut("stdout", newest("patcher", "token <> ''")),
            "a wrong result from the cache": cut("stdout", newest("cached", "cached_from")),
            "a wrong patch": lambda: self.query(f"DELETE FROM artifact WHERE job_id = {newest('patcher')}"),
            "repaired twice, or without need": lambda: self.query(
                f"UPDATE job SET parent_id = {newest('flaky', 'NOT latest')} WHERE id = {newest('root')}"),
            "a run that miscounts its jobs": lambda: self.query("UPDATE run SET succeeded = 9 WHERE id = 1"),
            "half a submission, or one stored twice": lambda: self.query(
                f"UPDATE job SET parent_id = NULL WHERE id = {newest('flaky')}"),
            "a set-up built twice": lambda: self.query(
                "UPDATE job SET spec = (SELECT spec FROM job WHERE id = 1) WHERE id IN (SELECT job_id FROM setup)"),
            "an acknowledged job is missing": lambda: self.query(
                f"DELETE FROM job WHERE id = (SELECT max(id) FROM job WHERE token <> '' AND id IN ({answered}))"),
        }.items():
            find = self.checks()[fault]
            assert not find(), f"an earlier damage has caused this: {fault}"
            damage()
            assert find(), f"the check for this cannot fail: {fault}"
