"""Every Python in a sandbox finds this file first on PYTHONPATH. It sets up sys.stdout (see live_stdout.py), and then
makes way for the sitecustomize of the image or the job. Python 2 must be able to run it too."""

import os
import sys

FOLDER = os.path.dirname(__file__)

if sys.version_info >= (3, 7):
    __import__("live_stdout").install(sys.stdout)
    del sys.modules["live_stdout"]

sys.path[:] = [folder for folder in sys.path if folder != FOLDER]
sys.path_importer_cache.pop(FOLDER, None)
this = sys.modules.pop("sitecustomize")
__import__("sitecustomize")  # site ignores the ImportError if there is no other
