x-base: &base {timeout: 1m30s, memory: 1.5G, cpus: 500m}
name: report
runtime: docker
image: python:3.12-slim
command: [python3, report.py]
inputs: [{text: "[1]", as: a/b.json}, {url: "https://example.org/feed.json"}, {from: 7, type: text}]
stdin: {text: "\e[1m"}
env: {A: NO}
limits: {<<: *base, disk: 100M}
network: {allow: ["db.example.org:5432"], forward: {5432: "db.example.org:5432"}}
retries: {max: 2, backoff: 10s, on: [failed]}
priority: 1
labels: {team: data}
schedule: {cron: "30 2 * * *", overlap: skip, catch_up: latest}
preload: [pandas]
isolation: shared
