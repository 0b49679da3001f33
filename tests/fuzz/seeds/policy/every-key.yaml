extends: standard
limits: {timeout: 10m}
max: {memory: 8G, cpus: 1.5}
runtimes: [docker]
oci_runtime: runsc
network: {allow: [example.org], private: [10.2.0.0/16], max_bytes: 1G}
fetch: {allow: ["*.example.org"], timeout: 5s}
services:
  llm: {url: "https://api.example.org", headers: {Authorization: {env: LLM_AUTH, prefix: "Bearer "}, K: {file: k}}}
guardrails: {secrets: redact, pii: flag, injection: block}
approval: [network, services]
