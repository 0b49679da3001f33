# What digest.yaml may do beyond `strict`: have one host fetched, and call one API.
extends: strict
fetch: {allow: ["news.example.org"]}
services:
  llm:
    url: "https://api.example.org/v1"
    headers:
      Authorization: {env: LLM_KEY, prefix: "Bearer "}
guardrails: {injection: flag}
