extends: strict
services:
  # Any API with OpenAI's /chat/completions. The file holds the whole header value: "Bearer ...".
  # A file works under cron, where the worker has no environment to speak of.
  llm: {url: "https://api.example.org/v1", headers: {Authorization: {file: llm.key}}}
guardrails: {secrets: redact, pii: redact, injection: flag}
