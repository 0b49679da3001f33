name: claude-code
schedule: "30 3 * * *"
code: [{repo: "https://git.example.org/team/app.git", ref: main, as: ., history: true, patch: true}]
setup: {npm: ["@anthropic-ai/claude-code"]}
services: [anthropic]
env:
  ANTHROPIC_BASE_URL: ${{ services.anthropic }}
  ANTHROPIC_API_KEY: unused # the gateway puts the real one in its place
  CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: "1" # no telemetry or update checks
state: {name: notes, keep: always}
limits: {timeout: 20m, grace: 30s, memory: 2G}
command: [claude, -p, "Fix the failing test", --dangerously-skip-permissions]
