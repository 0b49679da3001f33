extends: standard
limits: {memory: 2G, disk: 1G}
network: {allow: []} # the job reaches only the model
setup: {allow: ["*:443"]} # only npm gets this
fetch:
  allow: [git.example.org]
  logins: {"https://git.example.org/team/": {file: git.login}}
services:
  llm:
    url: https://api.anthropic.com
    headers: {x-api-key: {file: llm.key}}
    allow: [POST /v1/messages, POST /v1/messages/count_tokens]
    prices: {"claude-*": {input: 3, cached_input: 0.3, cache_write: 3.75, output: 15}} # dollars a million tokens
    budget: {usd: 5}
    daily_budget: {usd: 20}
    record: true # for `sandbatch retry --replay`
