# Every morning: fetch a feed, have a model sum it up, and keep the digest. The job has no network and no key.
# Put your own feed here and in policy.yaml, and your model's API in policy.yaml. Then:
#
#   install -D policy.yaml ~/.local/state/sandbatch/policies/digest.yaml
#   sandbatch schedule add digest.yaml
#   LLM_KEY=... sandbatch work
name: digest
policy: digest
command: [python3, digest.py]
code: [digest.py]
inputs:
  - {url: "https://news.example.org/feed.xml", as: feed.xml}
services: [llm]
env: {MODEL: your-model}
limits: {timeout: 5m}
retries: 2
schedule: {cron: "0 7 * * *", timezone: Europe/Amsterdam}
