description: For a coding agent. It reaches one model's API, within a budget, and nothing else.
extends: standard
network: {allow: []}
fetch: {allow: [git.example.org]}
setup: {allow: ["*:*"]}
# Keep the service that you use. The prices are made up: copy them from your provider's list.
services:
  anthropic:
    url: https://api.anthropic.com
    headers: {x-api-key: {env: ANTHROPIC_API_KEY}}
    allow: [POST /v1/messages, POST /v1/messages/count_tokens]
    prices: {"claude-*": {input: 3, cached_input: 0.3, cache_write: 3.75, output: 15}}
    budget: {usd: 5}
    daily_budget: {usd: 20}
    record: true
  openai:
    url: https://api.openai.com/v1
    headers: {Authorization: {env: OPENAI_API_KEY, prefix: "Bearer "}}
    allow: [POST /responses, POST /responses/compact]
    prices: {your-model: {input: 2, cached_input: 0.2, output: 10}}
    budget: {usd: 5}
    daily_budget: {usd: 20}
    record: true
  gemini:
    url: https://generativelanguage.googleapis.com
    headers: {x-goog-api-key: {env: GEMINI_API_KEY}}
    allow: ["POST /v1beta/models/*"]
    prices: {your-model: {input: 1, cached_input: 0.1, output: 8}}
    budget: {usd: 5}
    daily_budget: {usd: 20}
    record: true
