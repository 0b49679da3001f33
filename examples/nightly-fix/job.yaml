# See docs/guides/coding-agent.md.
schedule: "30 3 * * *"
code: [{repo: "https://git.example.org/team/app.git", ref: main, as: ., history: true, patch: true}]
setup: {npm: ["@anthropic-ai/claude-code"]}
services: [llm]
env: {ANTHROPIC_BASE_URL: "${{ services.llm }}", ANTHROPIC_API_KEY: unused}
state: {name: notes, keep: always}
limits: {timeout: 20m, grace: 30s}
trace: true
command: [claude, -p, "Fix the failing test", --dangerously-skip-permissions]
