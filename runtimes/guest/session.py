"""A kept sandbox's session: a resident that runs each Python step in one and the same __main__."""

import builtins
import contextlib
import importlib
import importlib.machinery
import importlib.util
import io
import linecache
import os
import signal
import site
import sys
import time
import traceback
import types

import live_stdout
from resident import Line, connect
from waiting import WORKSPACE, answer, receive, take_stdin


def is_open(stream: object) -> bool:
    try:
        return not getattr(stream, "closed", True)
    except ValueError:  # it was detached
        return False


class Session:
    def __init__(self) -> None:
        self.pid = os.getpid()
        self.line = Line()
        self.environment = dict(os.environ)
        self.encoding, self.errors = sys.stdin.encoding, sys.stdin.errors
        self.own_main = sys.modules["__main__"]
        self.main = sys.modules["__main__"] = types.ModuleType("__main__")
        vars(self.main).update(__builtins__=builtins, __loader__=importlib.machinery.BuiltinImporter)
        del sys.modules["live_stdout"], sys.modules["resident"], sys.modules["waiting"]
        self.folder = os.path.dirname(__file__)
        # gVisor hangs up on a group with a stopped member whenever a process of it is reaped, as a step's leftovers
        # are. SIG_IGN would pass to every program that a step starts.
        signal.signal(signal.SIGHUP, lambda number, frame: None)

    def open_streams(self) -> None:
        """The last step may have closed them."""
        sys.stdin = open(0, encoding=self.encoding, errors=self.errors, closefd=False)
        for fd, name, errors in (1, "stdout", self.errors), (2, "stderr", "backslashreplace"):
            if not is_open(getattr(sys, name)):
                stream = io.TextIOWrapper(io.FileIO(fd, "w", closefd=False), self.encoding, errors, write_through=True)
                if fd == 1:
                    live_stdout.install(stream)
                vars(sys).update({name: stream, f"__{name}__": stream})

    def end_step(self) -> None:
        """Undoes what would spoil the next step."""
        signal.alarm(0)
        for stream in sys.stdout, sys.stderr, sys.__stdout__, sys.__stderr__:
            with contextlib.suppress(AttributeError, OSError, ValueError):
                getattr(stream, "flush")()
        # A stream of the step's own may close its descriptor as it goes.
        vars(sys).update(stdin=sys.__stdin__, stdout=sys.__stdout__, stderr=sys.__stderr__)
        nothing = os.open(os.devnull, os.O_RDWR)
        for fd in 0, 1, 2:
            os.dup2(nothing, fd)
            os.set_inheritable(fd, True)
        if nothing > 2:  # or else the step had closed that one, as open(0).read() does
            os.close(nothing)

    def adopt_environment(self, assignments: "list[str]") -> None:
        """Applies what differs from the last step's, so that what the code itself has set stays."""
        wanted = dict(assignment.split("=", 1) for assignment in assignments)
        for name in self.environment.keys() - wanted.keys():
            os.environ.pop(name, None)
        os.environ.update(wanted.items() - self.environment.items())
        self.environment = wanted

    def adopt_search_path(self, folder: str) -> None:
        if self.folder in sys.path:
            sys.path[sys.path.index(self.folder)] = self.folder = folder
        # Other steps may have written modules, or installed the first packages.
        packages = site.getusersitepackages()
        if site.ENABLE_USER_SITE and packages not in sys.path and os.path.isdir(packages):
            later = [path for path in sys.path if path in site.getsitepackages()]
            sys.path[:] = [path for path in sys.path if path not in later]
            site.addsitedir(packages)
            sys.path += later
        importlib.invalidate_caches()

    def compile_step(self, argv: "list[str]") -> types.CodeType:
        if argv[1] == "-c":
            sys.argv, source = ["-c"] + argv[3:], argv[2]
            self.adopt_search_path("")
        elif argv[1] == "-":
            sys.argv, source = argv[1:], importlib.util.decode_source(sys.stdin.buffer.read())
            self.adopt_search_path("")
        else:
            sys.argv, path = argv[1:], os.path.join(WORKSPACE, argv[1])
            self.main.__file__ = path
            self.adopt_search_path(os.path.dirname(os.path.realpath(path)))
            with open(path, "rb") as script:
                source = importlib.util.decode_source(script.read())
        # A later step may have a file of the same name, and tracebacks must still show these lines.
        name = f"{sys.argv[0]} of job {self.environment.get('SANDBATCH_JOB_ID')}"
        linecache.cache[name] = (len(source), None, [line + "\n" for line in source.split("\n")], name)
        code: types.CodeType = compile(source, name, "exec", dont_inherit=True)
        return code

    def run(self, job: "dict[str, list[str]]") -> int:
        """Returns the exit code that a new interpreter would."""
        try:
            exec(self.compile_step(job["arg"]), vars(self.main))
        except SystemExit as wish:
            if wish.code is None or isinstance(wish.code, int):
                return (wish.code or 0) & 0xFF
            print(wish.code, file=sys.stderr)
            return 1
        except BaseException as problem:
            frames = problem.__traceback__
            while frames and frames.tb_frame.f_globals is globals():
                frames = frames.tb_next
            if sys.excepthook is sys.__excepthook__:  # which would look for the lines in a file
                traceback.print_exception(type(problem), problem, frames)
            else:
                sys.excepthook(type(problem), problem.with_traceback(frames), frames)
            return 1
        return 0

    def serve_step(self) -> None:
        control = connect(self.line.await_call())
        answer(control)
        job = receive(control)
        self.adopt_environment(job["env"])
        take_stdin(job.get("stdin", []))
        self.open_streams()
        answer(control)
        os.close(control)

        code = self.run(job)
        self.end_step()
        if os.getpid() != self.pid:  # the code has forked
            os._exit(code)
        self.line.report(code << 8, time.process_time(), 0, alone=False)


def main() -> None:
    session = Session()
    receive(session.line.socket.fileno())
    answer(session.line.socket.fileno())
    while True:
        session.serve_step()


main()
