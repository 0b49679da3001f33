description: For builds and package installs. /workspace is executable, and listed public hosts can be reached.
extends: strict
limits: {pids: 512} # a browser has over a hundred threads
max: {timeout: 7d, memory: 32G, cpus: 32, pids: 4096, disk: 16G, artifacts: 16G}
root: own_kernel
executable_workspace: true
ip_sockets: true
network: {allow: ["*:*"]}
