"""A client for `sandbatch serve`.

    client = sandbatch.Client("https://batch.example.org", token)
    job = client.run({"script": "print(6 * 7)"})
    print(job.status, job.stdout)
"""

from __future__ import annotations

import collections
import contextlib
import dataclasses
import http.client
import io
import json
import os
import socket
import ssl
import tarfile
import time
import urllib.parse
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Literal, TypeVar, Union, overload

__all__ = ["Client", "Error", "Files", "Job", "Manifest", "Run", "Schedule"]

# A mapping, or the text of a YAML or JSON manifest.
Manifest = Union[Mapping[str, Any], str]
# What a manifest's paths name: each name with its content, or with the path of a file here.
Files = Mapping[str, Union[bytes, str, "os.PathLike[str]"]]

_LONGEST_WAIT = 30.0  # for one request, which is less than proxies allow


class Error(Exception):
    """A refusal, or a server that cannot be reached. A job that fails is no error: see `Job.ok`.

    `code` is the server's, such as "not_found", or "unreachable". `status` is HTTP's, or None without a reply.
    """

    def __init__(self, code: str, message: str, status: int | None = None, retry_after: float | None = None) -> None:
        super().__init__(code, message, status, retry_after)
        self.code, self.message, self.status, self.retry_after = code, message, status, retry_after

    def __str__(self) -> str:
        return f"{self.message} ({self.code})"


class _WithStatus:
    """What a job and a run share."""

    status: str
    row: Mapping[str, Any]

    @property
    def ok(self) -> bool:
        return self.status == "succeeded"

    @property
    def ended(self) -> bool:
        return self.status not in ("queued", "held", "running")

    def __getitem__(self, column: str) -> Any:
        return self.row[column]


@dataclasses.dataclass(frozen=True)
class Job(_WithStatus):
    """A job as it stood when the server answered. `job["run_ms"]` gives any other column of `results`."""

    id: int
    name: str
    status: str
    reason: str | None
    exit_code: int | None
    stdout: str | None = dataclasses.field(repr=False)
    stderr: str | None = dataclasses.field(repr=False)
    result: Any = dataclasses.field(repr=False)  # out/result.json
    row: Mapping[str, Any] = dataclasses.field(repr=False)


@dataclasses.dataclass(frozen=True)
class Run(_WithStatus):
    """One submission or firing, as it stood when the server answered. `run["failed"]` gives any column of `runs`."""

    id: int
    name: str
    status: str
    row: Mapping[str, Any] = dataclasses.field(repr=False)


@dataclasses.dataclass(frozen=True)
class Schedule:
    """`schedule["overlap"]` gives any other member of `sandbatch schedule ls --json`."""

    name: str
    cron: str
    paused: bool
    next_at: str | None
    row: Mapping[str, Any] = dataclasses.field(repr=False)

    def __getitem__(self, column: str) -> Any:
        return self.row[column]


_Record = TypeVar("_Record", Job, Run, Schedule)
_Waited = TypeVar("_Waited", Job, Run)


def _record(kind: type[_Record], row: Mapping[str, Any]) -> _Record:
    return kind(**{field.name: row[field.name] for field in dataclasses.fields(kind) if field.name != "row"}, row=row)


def _job(row: Mapping[str, Any]) -> Job:
    return _record(Job, row)


def _run_id(run: Run | int | str) -> str:
    return urllib.parse.quote(str(run.id if isinstance(run, Run) else run), safe="")


def _schedule_route(schedule: Schedule | str) -> str:
    if isinstance(schedule, Schedule):
        schedule = f"{schedule['scope']}/{schedule.name}" if schedule["scope"] else schedule.name
    return f"/v1/schedules/{urllib.parse.quote(schedule, safe='')}"


def _route(job: Job | int) -> str:
    return f"/v1/jobs/{job.id if isinstance(job, Job) else job:d}"


def _tar(manifest: bytes, files: Files) -> bytes:
    if "job.yaml" in files:
        raise ValueError("job.yaml is the manifest's name; call the file something else")
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w") as tar:
        for name, content in [("job.yaml", manifest), *files.items()]:
            member = tarfile.TarInfo(name)
            if isinstance(content, str):
                content = content.encode()
            elif not isinstance(content, bytes):
                member.mode = 0o755 if os.stat(content).st_mode & 0o100 else 0o644
                with open(content, "rb") as file:
                    content = file.read()
            member.size = len(content)
            tar.addfile(member, io.BytesIO(content))
    return archive.getvalue()


def _body(manifest: Manifest, files: Files | None) -> tuple[bytes, str]:
    text = (manifest if isinstance(manifest, str) else json.dumps(dict(manifest))).encode()
    return (_tar(text, files), "application/x-tar") if files else (text, "application/yaml")


def _refusal(reply: http.client.HTTPResponse) -> Error:
    after = reply.getheader("Retry-After", "")
    retry_after = float(after) if after.isdecimal() else None
    try:
        error = json.loads(reply.read())
        return Error(error["code"], error["message"], reply.status, retry_after)
    except (ValueError, LookupError, TypeError):  # as from a proxy
        code = "unreachable" if reply.status in (502, 503, 504) else "unexpected_reply"
        return Error(code, f"the server answered {reply.status} {reply.reason}", reply.status, retry_after)


class _UnixConnection(http.client.HTTPConnection):
    def __init__(self, path: str, timeout: float | None) -> None:
        super().__init__("localhost", timeout=timeout)
        self.path = path

    def connect(self) -> None:
        self.sock = socket.socket(socket.AF_UNIX)
        self.sock.connect(self.path)  # with a time-out it would not wait for room in the backlog
        self.sock.settimeout(self.timeout)


class Client:
    """One server and one token. Safe from several threads.

    `url` is http://..., https://... or unix:PATH. It and `token` default to $SANDBATCH_URL and $SANDBATCH_TOKEN.
    `ca_file` has the certificates to trust, in place of the system's.
    For `patience` seconds a request is sent again if the server asks for that, as when the queue is full. So is one
    that only reads, while the server cannot be reached: a wait outlasts a restart.
    """

    def __init__(self, url: str | None = None, token: str | None = None, *, ca_file: str | None = None,
                 patience: float = 120) -> None:
        self._url: urllib.parse.SplitResult = urllib.parse.urlsplit(url or os.environ.get("SANDBATCH_URL") or "")
        if not {"http": self._url.hostname, "https": self._url.hostname, "unix": self._url.path}.get(self._url.scheme):
            raise ValueError("give a URL such as http://127.0.0.1:8080 or unix:PATH, or set SANDBATCH_URL")
        self._token = (token or self._url.password or os.environ.get("SANDBATCH_TOKEN") or "").strip()
        if not self._token:
            raise ValueError("give a token from `sandbatch token add`, or set SANDBATCH_TOKEN")
        self._tls = ssl.create_default_context(cafile=ca_file) if self._url.scheme == "https" else None
        self._patience = patience

    def submit(self, manifest: Manifest, files: Files | None = None, *,
               labels: Mapping[str, str] | None = None) -> list[Job]:
        """Queues a manifest's jobs, which are durable once this returns. `job["run_id"]` is their run."""
        query = urllib.parse.urlencode([("label", f"{name}={value}") for name, value in (labels or {}).items()])
        route = f"/v1/jobs?{query}" if query else "/v1/jobs"
        return [_job(row) for row in json.loads(self._fetch(route, *_body(manifest, files)))["jobs"]]

    def run(self, manifest: Manifest, files: Files | None = None, *, timeout: float | None = None) -> Job:
        """Submits one job and waits for it. If the wait is given up, the job goes on."""
        job, *others = self.submit(manifest, files)
        if others:
            raise ValueError(f"run is for one job, and this queued {job.id} to {others[-1].id}; use map or submit")
        return self.wait(job, timeout=timeout)

    def map(self, manifests: Iterable[Manifest], files: Files | None = None, *, ahead: int = 100) -> Iterator[Job]:
        """Gives every job of every manifest once it has ended, in order. It submits up to `ahead` jobs in advance."""
        pending: collections.deque[Job] = collections.deque()
        for manifest in manifests:
            pending.extend(self.submit(manifest, files))
            while pending and len(pending) >= ahead:
                yield self.wait(pending.popleft())
        while pending:
            yield self.wait(pending.popleft())

    def wait(self, job: Job | int, *, timeout: float | None = None) -> Job:
        """Gives the job once it has ended, or raises TimeoutError after that many seconds."""
        return self._wait(Job, _route(job), timeout)

    def cancel(self, job: Job | int) -> None:
        self._fetch(f"{_route(job)}/cancel", b"")

    def logs(self, job: Job | int, stream: Literal["stdout", "stderr"] = "stdout", *,
             follow: bool = False) -> Iterator[bytes]:
        """Gives the exact output, in pieces. With `follow` they keep coming until the job has ended."""
        query = urllib.parse.urlencode({"stream": stream}) + ("&follow" if follow else "")
        with self._request(f"{_route(job)}/logs?{query}", may_be_silent=follow) as reply:
            yield from iter(lambda: reply.read1(65536), b"")

    @overload
    def get(self, job: Job | int) -> Job: ...

    @overload
    def get(self, job: Job | int, path: str) -> bytes: ...

    def get(self, job: Job | int, path: str | None = None) -> Job | bytes:
        """Gives the artifact at that path below out/. With no path it gives the job, with job["artifacts"]."""
        if path is None:
            return _job(json.loads(self._fetch(_route(job))))
        return self._fetch(f"{_route(job)}/artifacts/{urllib.parse.quote(path)}")

    def query(self, sql: str) -> list[dict[str, Any]]:
        """Runs one read-only statement. A `submit` token sees only its scope."""
        answer = json.loads(self._fetch("/v1/query", json.dumps({"sql": sql}).encode()))
        if answer["truncated"]:
            raise Error("too_large", f"only {len(answer['rows'])} rows fit in a reply; use LIMIT and OFFSET")
        return list(answer["rows"])

    def runs(self, *, status: str | None = None, schedule: str | None = None, label: str | None = None,
             since: str | None = None) -> Iterator[Run]:
        """Gives the runs that match, newest first. The filters are those of `sandbatch runs`."""
        filters = {"status": status, "schedule": schedule, "label": label, "since": since}
        return (_record(Run, row) for row in self._pages("runs", filters))

    def get_run(self, run: Run | int | str) -> Run:
        """Here and below, `run` may be "last"."""
        return _record(Run, json.loads(self._fetch(f"/v1/runs/{_run_id(run)}")))

    def run_jobs(self, run: Run | int | str) -> list[Job]:
        """Gives the jobs that now stand for the run's steps, oldest first."""
        return [_job(row) for row in self._pages("jobs", {"run": self.get_run(run).id, "latest": "true"})][::-1]

    def wait_run(self, run: Run | int | str, *, timeout: float | None = None) -> Run:
        """Gives the run once it has ended, or raises TimeoutError after that many seconds."""
        return self._wait(Run, f"/v1/runs/{self.get_run(run).id}", timeout)

    def resume(self, run: Run | int | str) -> Run:
        """Queues again what did not succeed, and all that is downstream."""
        return _record(Run, json.loads(self._fetch(f"/v1/runs/{_run_id(run)}/resume", b"")))

    def cancel_run(self, run: Run | int | str) -> None:
        self._fetch(f"/v1/runs/{_run_id(run)}/cancel", b"")

    def add_schedule(self, manifest: Manifest, files: Files | None = None, *, name: str | None = None) -> Schedule:
        """Stores a manifest that has a `schedule`, with its files. Adding the same name again replaces it."""
        route = f"/v1/schedules?{urllib.parse.urlencode({'name': name})}" if name else "/v1/schedules"
        return _record(Schedule, json.loads(self._fetch(route, *_body(manifest, files))))

    def schedules(self) -> list[Schedule]:
        return [_record(Schedule, row) for row in json.loads(self._fetch("/v1/schedules"))["schedules"]]

    def pause_schedule(self, schedule: Schedule | str) -> Schedule:
        return _record(Schedule, json.loads(self._fetch(f"{_schedule_route(schedule)}/pause", b"")))

    def resume_schedule(self, schedule: Schedule | str) -> Schedule:
        return _record(Schedule, json.loads(self._fetch(f"{_schedule_route(schedule)}/resume", b"")))

    def run_schedule(self, schedule: Schedule | str) -> list[Job]:
        """Fires it now, and gives the jobs that this queued."""
        return [_job(row) for row in json.loads(self._fetch(f"{_schedule_route(schedule)}/run", b""))["jobs"]]

    def remove_schedule(self, schedule: Schedule | str) -> None:
        with self._request(_schedule_route(schedule), method="DELETE"):
            pass

    def _wait(self, kind: type[_Waited], route: str, timeout: float | None) -> _Waited:
        deadline = time.monotonic() + (float("inf") if timeout is None else timeout)
        while True:
            left_ms = max(round(min(deadline - time.monotonic(), _LONGEST_WAIT) * 1000), 1)
            now = _record(kind, json.loads(self._fetch(f"{route}?wait={left_ms}ms")))
            if now.ended:
                return now
            if time.monotonic() >= deadline:
                raise TimeoutError(f"{kind.__name__.lower()} {now.id} is still {now.status}")

    def _pages(self, what: str, filters: Mapping[str, object]) -> Iterator[Mapping[str, Any]]:
        query = {name: value for name, value in filters.items() if value is not None}
        while True:
            page = json.loads(self._fetch(f"/v1/{what}?{urllib.parse.urlencode(query)}"))
            yield from page[what]
            if page["next"] is None:
                return
            query["before"] = page["next"]

    def _connect(self, timeout: float | None) -> http.client.HTTPConnection:
        if self._url.scheme == "unix":
            return _UnixConnection(self._url.path, timeout)
        host = self._url.netloc.rpartition("@")[2]
        if self._tls:
            return http.client.HTTPSConnection(host, timeout=timeout, context=self._tls)
        return http.client.HTTPConnection(host, timeout=timeout)

    @contextlib.contextmanager
    def _request(self, route: str, body: bytes | None = None, kind: str = "application/json", *,
                 may_be_silent: bool = False, method: str = "GET") -> Iterator[http.client.HTTPResponse]:
        """With a body it is a POST."""
        prefix = "" if self._url.scheme == "unix" else self._url.path.rstrip("/")
        headers = {"Authorization": f"Bearer {self._token}", **({"Content-Type": kind} if body else {})}
        try:
            with contextlib.closing(self._connect(None if may_be_silent else 600)) as connection:
                connection.connect()
                with contextlib.suppress(BrokenPipeError, ConnectionResetError):  # a refusal may come before its end
                    connection.request(method if body is None else "POST", prefix + route, body, headers)
                with connection.getresponse() as reply:
                    if reply.status >= 300:
                        raise _refusal(reply)
                    yield reply
        except ssl.SSLCertVerificationError as problem:
            raise Error("untrusted", f"{problem.verify_message}; pass the server's CA as ca_file") from problem
        except (OSError, http.client.HTTPException) as problem:
            raise Error("unreachable", f"no answer from {self._url.hostname or self._url.path}: {problem}") from problem

    def _fetch(self, route: str, body: bytes | None = None, kind: str = "application/json") -> bytes:
        deadline = time.monotonic() + self._patience
        while True:
            asked = time.monotonic()
            try:
                with self._request(route, body, kind) as reply:
                    return reply.read()
            except Error as error:
                if isinstance(error.__cause__, ConnectionResetError) and time.monotonic() - asked > 1:
                    deadline = time.monotonic() + self._patience  # it was there, so this is a new outage
                # A POST that got no answer may have been carried out.
                pause = 0.5 if error.code == "unreachable" and body is None else error.retry_after
                if pause is None or time.monotonic() + pause > deadline:
                    raise
                time.sleep(pause)
