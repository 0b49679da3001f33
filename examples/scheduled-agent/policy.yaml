extends: strict
setup: {allow: ["*:443"]} # only pip gets this
services:
  llm:
    # Any API with OpenAI's /chat/completions. The file holds the whole header value: "Bearer ...".
    # A file works under cron, where the worker has no environment to speak of.
    url: https://api.example.org/v1
    headers: {Authorization: {file: llm.key}}
    allow: [POST /chat/completions]
    budget: {calls: 20, tokens: 200000}
    daily_budget: {calls: 100, tokens: 1000000}
    record: true # for `sandbatch retry --replay`
guardrails: {secrets: redact, pii: redact, injection: flag}
