# Each weekday morning a model looks into the access log, by writing Python that runs in the job's sandbox.
# The log is untrusted, and so is whatever the model makes of it. The job reaches the model and nothing else, within
# a budget. It never holds the API key, and sees the log with its personal data redacted.
#
#   cp examples/scheduled-agent/policy.yaml "$SANDBATCH_HOME/policies/log-agent.yaml"    # then edit it
#   sandbatch schedule add examples/scheduled-agent/job.yaml --deliver reports
#   crontab -e                                                                           # add ../crontab/crontab
#
# Then read reports/log-agent/latest/report.md. If a run is overdue or a report is stuck, cron mails what `health` says.
name: log-agent
policy: log-agent
schedule: {cron: "30 7 * * mon-fri", timezone: Europe/Amsterdam}
command: [python3, agent.py, "Which paths in in/access.log fail, and how often?"]
code: [agent.py]
inputs: [access.log]
setup: {pip: [tabulate==0.9.0]} # installed once; the job itself stays offline
state: log-agent # its earlier answers
services: [llm]
env: {MODEL: your-model}
limits: {timeout: 10m}
retries: {max: 2, backoff: 1m}
