name: codex
schedule: "30 3 * * *"
code: [{repo: "https://git.example.org/team/app.git", ref: main, as: ., history: true, patch: true}]
setup: {npm: ["@openai/codex"]}
services: [openai]
state: {name: notes, keep: always}
limits: {timeout: 20m, grace: 30s, memory: 2G}
command:
  - codex
  - exec
  - --dangerously-bypass-approvals-and-sandbox # its own sandbox cannot start inside this one
  - --model=your-model
  - --config=model_provider=gateway
  - --config=model_providers.gateway={name="gateway", base_url="${{ services.openai }}", wire_api="responses"}
  - --config=analytics.enabled=false
  - --config=check_for_update_on_startup=false
  - Fix the failing test
