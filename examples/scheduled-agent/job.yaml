# Each night a model looks into the access log, by writing Python that runs in the job's sandbox.
# See docs/guides/nightly-agent.md.
name: log-agent
policy: log-agent
schedule: {cron: "30 3 * * *", timezone: Europe/Amsterdam}
command: [python3, agent.py, "Which paths in in/access.log fail, and how often?"]
code: [agent.py]
inputs: [access.log]
setup: {pip: [tabulate==0.9.0]} # installed once; the job itself stays offline
state: log-agent # its earlier answers
services: [llm]
env: {MODEL: your-model}
limits: {timeout: 10m}
retries: {max: 2, backoff: 1m}
