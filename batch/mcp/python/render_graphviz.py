"""Renders the graph on stdin to out/graph.FORMAT."""

import json
import shutil
import subprocess
import sys

request = json.load(sys.stdin)
if not shutil.which("dot"):
    sys.exit("the image has no Graphviz; the operator can install the package graphviz")
command = ["dot", "-K" + request["layout"], "-T" + request["format"]]
drawn = subprocess.run(command, input=request["dot"].encode(), stdout=subprocess.PIPE)
if drawn.returncode != 0:
    sys.exit(1)
if not drawn.stdout:
    sys.exit("the source holds no graph; try: digraph { a -> b }")
with open("out/graph." + request["format"], "wb") as picture:
    picture.write(drawn.stdout)
