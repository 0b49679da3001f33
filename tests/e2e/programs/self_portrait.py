"""Prints all that could differ between a waiting interpreter and a new one, then ends in every untidy way."""

import atexit
import ctypes
import logging
import multiprocessing
import os
import signal
import sys
import threading
import time
import traceback
import warnings

import neighbour

MAY_DIFFER = "SANDBATCH_JOB_ID", "SANDBATCH_DEADLINE", "HOSTNAME", "MATRIX_N"


class Farewell:
    def __del__(self):
        print("finalised")


def fail():
    raise ValueError("the end")


if __name__ == "__main__":
    print("neighbour", neighbour.VALUE)
    print(__name__, __file__, __spec__, __package__, type(__loader__), __loader__.path, sorted(globals()))
    print(sys.argv, getattr(sys, "orig_argv", None), sys.path, sys.flags, sys.executable, sys.getprofile())
    print(sorted(item for item in os.environ.items() if item[0] not in MAY_DIFFER), os.getcwd())
    print(sorted(os.listdir()), os.listdir("/tmp"), sorted(os.listdir("/proc/self/fd")))
    print(signal.getsignal(signal.SIGINT), signal.pthread_sigmask(signal.SIG_BLOCK, []), os.getsid(0) == os.getpid())
    print(ctypes.CDLL(None).prctl(3, 0, 0, 0, 0), "resource" in sys.modules, threading.current_thread().name)
    print(repr(sys.stdin.read()), sys.stdin.isatty(), sys.stdout.encoding, sys.stdout.write_through)
    print(len(sys.meta_path), getattr(sys.modules.get("sitecustomize"), "__file__", None))
    traceback.print_stack()
    warnings.warn("careful")
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        print(pool.map(abs, [-1]))

    unflushed = open("out/unflushed.txt", "w")
    unflushed.write("kept")
    logging.stashed = open("out/stashed.txt", "w")
    logging.stashed.write("kept too")
    farewell = Farewell()
    atexit.register(print, "atexit")
    threading.Thread(target=lambda: (time.sleep(0.2), print("late thread"))).start()
    fail()
