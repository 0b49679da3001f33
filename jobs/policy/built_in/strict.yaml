description: For hostile code. No network, and no program that a job brings or writes can be started.
limits: {timeout: 60s, memory: 512M, cpus: 1, pids: 64, disk: 64M, stdout: 1M, stderr: 1M, artifacts: 64M}
max: {timeout: 24h, memory: 4G, cpus: 4, pids: 1024, disk: 2G, stdout: 64M, stderr: 64M, artifacts: 2G, grace: 1h}
images: ["docker.io/library/*"]
root: false
executable_workspace: false
ip_sockets: false
snapshots: false
network: {allow: [], full: false}
binary_inputs: allow
guardrails: {secrets: flag, pii: off, injection: off}
approval: none
