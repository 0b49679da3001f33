"""Holds a Python interpreter just before it opens its script, until a job arrives.

The guest starts `python3 FOLDER/main` with this file as sitecustomize. It imports the preloads, waits for the job,
compiles the job's script into FOLDER/main, and returns. The interpreter then runs that file as it would any script,
so the stack, tracebacks, exit codes and shutdown are its own and need no imitation. Whenever the job could tell the
difference, this declines, and the guest starts a new interpreter. In a shared sandbox it forks before it waits, once
for each job: see resident.py.

It imports only what is built in or loaded already: anything more would show in sys.modules, and cost time.
"""

import atexit
import gc
import marshal
import os
import stat
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import CodeType, FrameType
    from typing import Any, Callable, Dict, List, NoReturn, Set

    Fields = Dict[str, List[str]]

FOLDER = os.path.dirname(__file__)
MAIN = FOLDER + "/main"
WORKSPACE = os.getcwd()
CONTROL_FD = 3
STANDARD_STREAMS: "List[object]" = []
FILE_TYPES = [getattr(sys.modules["_io"], name) for name in
              ("FileIO", "BufferedReader", "BufferedWriter", "BufferedRandom", "TextIOWrapper", "BytesIO", "StringIO")]
GENERATOR = type(name for name in "")
NAMES_OF, BASES_OF = vars(type)["__dict__"].__get__, vars(type)["__mro__"].__get__
# Variables that the loader, libc or the interpreter has read by now.
READ_AT_START = ("PYTHON", "_PYTHON", "LD_", "GLIBC_", "MALLOC_", "LC_", "LANG", "LOCPATH", "TZ", "HOME", "PATH",
                 "SETUPTOOLS_")
# Variables that native libraries read when they load, without asking os.environ.
READ_BY_LIBRARIES = ("OMP_", "GOMP_", "KMP_", "OPENBLAS_", "GOTO", "MKL_", "BLIS_", "NPY_", "NUMPY_", "OPENSSL_",
                     "ARROW_", "POLARS_", "RAYON_", "TORCH_", "TF_", "CUDA_", "HDF5_", "GDAL_", "PROJ_")
WORDS_ONLY = bytes(byte if bytes([byte]).isalnum() or byte == ord("_") else ord(" ") for byte in range(256))


class Witness:
    """Notes which modules, variables and files the preloads ask for, whether or not they exist."""

    def __init__(self) -> None:
        self.modules: "Set[str]" = set()
        self.variables: "Set[str]" = set()
        self.missing_files: "Set[str]" = set()
        self.loading = False

    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        self.modules.add(name.partition(".")[0])

    def watch(self, test: "Callable[[str], bool]") -> "Callable[[str], bool]":
        """Wraps a test such as os.path.exists. A preload may keep the wrapper."""
        def noting(path: str) -> bool:
            found = test(path)
            if self.loading and not found and isinstance(path, (str, bytes, os.PathLike)):
                name = os.path.abspath(os.fsdecode(path))
                if name.startswith(WORKSPACE + "/"):
                    self.missing_files.add(name)
            return found

        return noting

    def load(self, names: "List[str]") -> None:
        environ = type(os.environ)
        lookup: "Callable[[os._Environ[str], str], str]" = vars(environ)["__getitem__"]

        def noting(mapping: "os._Environ[str]", key: str) -> str:
            self.variables.add(os.fsdecode(key))
            return lookup(mapping, key)

        tests = {name: getattr(os.path, name) for name in ("exists", "isfile", "isdir")}
        vars(os.path).update({name: self.watch(test) for name, test in tests.items()})
        self.loading = True
        setattr(environ, "__getitem__", noting)
        sys.meta_path.insert(0, self)
        try:
            for name in names:
                __import__(name)
        finally:
            sys.meta_path.remove(self)
            setattr(environ, "__getitem__", lookup)
            self.loading = False
            vars(os.path).update(tests)
        # What the preloads went on to make, such as a cache, is not the job's.
        self.missing_files = {path for path in self.missing_files if not os.path.lexists(path)}


def receive(control: int) -> "Fields":
    def read(size: int) -> bytes:
        data = b""
        while len(data) < size:
            data += os.read(control, size - len(data)) or decline()
        return data

    fields: "Fields" = {}
    for field in read(int.from_bytes(read(4), sys.byteorder)).split(b"\0")[:-1]:
        name, _, value = os.fsdecode(field).partition("=")
        fields.setdefault(name, []).append(value)
    return fields


def answer(control: int) -> None:
    """Says yes."""
    os.write(control, os.getpid().to_bytes(4, sys.byteorder))


def decline() -> "NoReturn":
    os._exit(1)


def step_aside() -> None:
    """Takes this file out of the search path, and lets the next sitecustomize run."""
    sys.path.remove(FOLDER)
    for name in os.listdir(FOLDER):
        os.unlink(FOLDER + "/" + name)
    os.rmdir(FOLDER)
    _, separator, rest = os.environ["PYTHONPATH"].partition(":")
    if separator:
        os.environ["PYTHONPATH"] = rest
    else:
        del os.environ["PYTHONPATH"]
    this = sys.modules.pop("sitecustomize")
    try:
        __import__("sitecustomize")
    except ModuleNotFoundError:
        sys.modules["sitecustomize"] = this  # the import that is under way expects to find it
    for text in sys.stdin, sys.stdout, sys.stderr:
        STANDARD_STREAMS.extend([text, text.buffer, getattr(text.buffer, "raw", None)])

    # site looks for usercustomize next. That is done now, and not once for each job.
    site = vars(sys.modules["site"])
    look = site["execusercustomize"]
    if site["ENABLE_USER_SITE"]:
        look()
        site["execusercustomize"] = lambda: site.update(execusercustomize=look)


def read_script(path: str) -> bytes:
    """Here and below, open() would make twice the system calls, and under gVisor they are dear."""
    fd = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    about = os.fstat(fd)
    source = os.read(fd, about.st_size + 1) if stat.S_ISREG(about.st_mode) else decline()  # such as /dev/stdin
    os.close(fd)
    return source if len(source) == about.st_size else decline()


def write_main(code: "CodeType") -> None:
    # The interpreter knows a compiled file by its first bytes, and skips the rest of the header.
    compiled = sys.modules["_frozen_importlib_external"].MAGIC_NUMBER + bytes(12) + marshal.dumps(code)
    os.mkdir(FOLDER, 0o700)
    fd = os.open(MAIN, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
    if os.write(fd, compiled) != len(compiled):
        decline()
    os.close(fd)
    vars(sys)["path_importer_cache"][MAIN] = None  # or it would first ask whether that is a zip file


def names_a_read_variable(source: bytes, witness: Witness) -> bool:
    """Whether the code may set a variable before an import, which would be too late for a preloaded module."""
    if b"dotenv" in source:
        return True
    words = set(source.translate(WORDS_ONLY).decode().split()) if b"environ" in source or b"putenv" in source else ()
    return any(word in witness.variables or word.startswith(READ_BY_LIBRARIES) for word in words)


def check_against_preloads(source: bytes, folder: str, witness: Witness) -> None:
    """Looks at the script, and at the modules beside it that it names, and so on."""
    entries = set(os.listdir(folder or ".")) - {"in", "out"}
    if any(entry.partition(".")[0] in witness.modules for entry in entries):
        decline()  # the job's own module of that name would have come first
    sources = [source]
    for source in sources:
        if names_a_read_variable(source, witness):
            decline()
        named = {entry for entry in entries if entry.endswith(".py") and os.fsencode(entry[:-3]) in source}
        entries -= named
        sources += [read_script(os.path.join(folder, entry)) for entry in named]


def compile_job(argv: "List[str]", folder: str, witness: Witness) -> "CodeType":
    inline = argv[1] == "-c"
    if inline and len(argv) > 2 and sys.version_info < (3, 14):  # later ones dedent it
        source, name = os.fsencode(argv[2]), "<string>"
    elif argv[1].startswith("-"):
        decline()
    else:
        name = os.path.join(os.getcwd(), argv[1]) if sys.version_info >= (3, 9) else argv[1]
        source = read_script(name)
    source.decode()  # the interpreter words its own complaint about bad bytes
    if witness.modules:
        check_against_preloads(source, folder, witness)
    code: "CodeType" = compile(source.decode() if inline else source, name, "exec", dont_inherit=True)
    if inline and sys.version_info >= (3, 13):  # it keeps the source for tracebacks; early releases do so by name
        lines = __import__("linecache")
        lines._register_code(code if hasattr(lines, "_interactive_cache") else name, source.decode() + "\n", name)
    return code


def adopt_environment(before: "Set[str]", assignments: "List[str]", witness: Witness) -> None:
    if {item.partition("=")[0] for item in before} - {item.partition("=")[0] for item in assignments}:
        decline()  # the job unsets a variable
    for assignment in assignments:
        if assignment in before:
            continue
        name, _, value = assignment.partition("=")
        if name.startswith(READ_AT_START) or name in witness.variables:
            decline()
        if witness.modules and name.startswith(READ_BY_LIBRARIES):
            decline()
        os.environ[name] = value


def reseed() -> None:
    """Jobs that come from one snapshot, or are forked from one interpreter, must not draw the same numbers."""
    for name in ("random", "numpy.random"):
        if name in sys.modules:
            sys.modules[name].seed()


def disguise(argv: "List[str]", folder: str, filename: str, ending: "Ending") -> None:
    """Corrects, as the script's first frame starts, what the interpreter derived from the name FOLDER/main."""
    machinery = sys.modules["_frozen_importlib_external"]
    loader = sys.modules["__main__"].__loader__

    def on_call(frame: "FrameType", event: str, argument: object) -> None:
        names = frame.f_globals
        if names.get("__name__") != "__main__":
            return
        sys.setprofile(None)
        ending.script = frame if ending.may_hurry else None
        os.unlink(MAIN)
        os.rmdir(FOLDER)
        if sys.path[0] == FOLDER:
            sys.path[0] = folder
        sys.path_importer_cache.pop(FOLDER, None)
        sys.path_importer_cache.pop(MAIN, None)
        if sys.modules["sitecustomize"].__dict__ is globals():
            del sys.modules["sitecustomize"]
        if argv[1] == "-c":
            del names["__file__"]
            names.pop("__cached__", None)
            names["__loader__"] = loader
        else:
            names["__file__"] = filename
            names["__loader__"] = machinery.SourceFileLoader("__main__", filename)

    sys.argv[:] = ["-c"] + argv[3:] if argv[1] == "-c" else argv[1:]
    if hasattr(sys, "orig_argv"):
        sys.orig_argv[:] = argv
    sys.setprofile(on_call)


def take_stdin(paths: "List[str]") -> None:
    for path in paths:
        fd = os.open(os.path.join(WORKSPACE, path), os.O_RDONLY)
        os.dup2(fd, 0)
        os.close(fd)
        os.unlink(os.path.join(WORKSPACE, path))


def take_job(job: "Fields", before: "Set[str]", witness: Witness, ending: "Ending") -> None:
    argv = job["arg"]
    adopt_environment(before, job["env"], witness)
    if any(map(os.path.lexists, witness.missing_files)):
        decline()  # a preload would have read it, as matplotlib does matplotlibrc
    folder = "" if argv[1] == "-c" else os.path.dirname(os.path.realpath(argv[1]))
    code = compile_job(argv, folder, witness)
    write_main(code)
    take_stdin(job.get("stdin", []))
    reseed()
    disguise(argv, folder, code.co_filename, ending)


# The next three read objects through their base types, since an ordinary attribute could run the job's own code.

def defines_finaliser(kind: type) -> bool:
    return any("__del__" in NAMES_OF(base) for base in BASES_OF(kind))


def with_last_words(things: "List[Any]") -> "List[Any]":
    """Those that are open files, unfinished generators, or have a finaliser."""
    kinds = {id(kind): kind for kind in map(type, things)}
    finalised = {key for key, kind in kinds.items() if defines_finaliser(kind)}

    def is_spent(thing: "Any") -> bool:
        if id(type(thing)) in map(id, FILE_TYPES):
            return thing in STANDARD_STREAMS or bool(thing.closed)
        return type(thing) is GENERATOR and thing.gi_frame is None

    return [thing for thing in things if id(type(thing)) in finalised and not is_spent(thing)]


def may_call_back(thing: "Any") -> bool:
    """For a weak reference with a callback that is not mere bookkeeping, and for a class with a finaliser, whose
    instances the collector may not list."""
    weak, kind = sys.modules["_weakref"], type(thing)
    if issubclass(kind, type):
        return "__del__" in NAMES_OF(thing)
    if not issubclass(kind, weak.ref):
        return kind is weak.ProxyType or kind is weak.CallableProxyType
    callback = weak.ref.__callback__.__get__(thing)
    if type(callback) is type(may_call_back):
        return callback.__module__ not in ("weakref", "_weakrefset", "_frozen_importlib", "importlib._bootstrap")
    return callback is not None and not (type(callback) is type(len) and callback.__name__ == "_destroy")  # of an ABC


class Ending:
    """Spares a job the taking apart of the interpreter and its preloads at exit, which outlasts most scripts."""

    RETURN = compile("", "", "exec").co_code[-2]
    BLOCKS_WORTH_SEARCHING = 100_000  # with more, looking for finalisers takes longer than the usual exit

    def __init__(self) -> None:
        self.may_hurry = not atexit._ncallbacks()
        self.script: "FrameType | None" = None
        self.with_finalisers: "List[object]" = []
        self.excused: "Set[str]" = set()  # modules whose native exit handlers may be skipped
        self.frozen_blocks = 0
        self.marker: "List[object]" = []  # the collector lists it, unless the job has frozen its own objects too
        atexit.register(self.at_exit)  # before the preloads do, so that it runs last

    def freeze(self, forked: bool) -> None:
        """Hides the preloads from the collector."""
        gc.collect()
        self.with_finalisers += with_last_words(gc.get_objects())
        self.excused.update(sys.modules if forked else ())
        self.frozen_blocks = sys.getallocatedblocks()
        gc.freeze()
        self.marker = [object()]
        frozen = sys.modules["__main__"]
        main = type(sys)("__main__")  # the script's own names must stay collectable
        vars(main).update(vars(frozen))
        # multiprocessing has given it a second name.
        sys.modules.update({name: main for name, module in sys.modules.items() if module is frozen})

    def leave_if_done(self, script: "FrameType") -> None:
        """The usual exit writes to every library, which a fork must first copy: half the time of a pandas job."""
        returned = script.f_code.co_code[script.f_lasti] == self.RETURN and not hasattr(sys, "last_value")
        loaded = sys.modules.keys() - self.excused
        modules = [sys.modules[name] for name in loaded if issubclass(type(sys.modules[name]), type(sys))]
        files = [str(object.__getattribute__(module, "__dict__").get("__file__")) for module in modules]
        if not returned or "_ctypes" in loaded or any(path.endswith(".so") for path in files):  # it may be built in
            return
        if len(os.listdir("/proc/self/fd")) == 4:  # with the listing's own; native code may have a file to flush
            for stream in sys.stdout, sys.stderr, sys.__stdout__, sys.__stderr__:
                if stream:
                    stream.flush()
            os._exit(0)

    def job_has_frozen(self) -> bool:
        return not gc.get_referrers(self.marker[0])

    def usual_exit_matters(self) -> bool:
        if sys.getallocatedblocks() > self.frozen_blocks + self.BLOCKS_WORTH_SEARCHING:
            return True
        new = gc.get_objects()
        return any(map(may_call_back, new)) or bool(with_last_words(self.with_finalisers + new))

    def at_exit(self) -> None:
        """A frozen object may hold one with a finaliser, such as an open file, which then must run as usual."""
        script, self.script = self.script, None
        matters = False
        try:
            if not self.job_has_frozen():  # else all would be frozen after a cold start too
                matters = bool(sys.gettrace() or sys.getprofile()) or self.usual_exit_matters()
                if script and not matters:
                    self.leave_if_done(script)
        except Exception:
            matters = True
        self.with_finalisers.clear()
        if matters:
            gc.unfreeze()


def wait() -> None:
    if sys.version_info < (3, 7):
        decline()
    setup = receive(CONTROL_FD)
    if "shared" in setup:
        import resident
        del sys.modules["resident"]
    step_aside()
    if any((os.path.abspath(folder) + "/").startswith(WORKSPACE + "/") for folder in sys.path):
        raise ImportError("the image has Python look for modules in the workspace, which is still empty")
    witness = Witness()
    ending = Ending()
    if "preload" in setup:
        witness.load(setup["preload"])
    forker = resident.Forker(setup.get("forker_uid", [])) if "shared" in setup else None
    ending.freeze(forked="shared" in setup)
    before = set(setup["env"])
    control = CONTROL_FD
    answer(control)
    if forker:
        control = forker.fork_for_each_call(WORKSPACE)
        answer(control)
    take_job(receive(control), before, witness, ending)
    answer(control)
    os.close(control)


if __name__ == "sitecustomize":
    try:
        wait()
    except BaseException as problem:  # site would print it and carry on, with no script to run
        os.write(2, os.fsencode(f"{type(problem).__name__}: {problem}\n"))
        decline()
