name: gemini-cli
schedule: "30 3 * * *"
code: [{repo: "https://git.example.org/team/app.git", ref: main, as: ., history: true, patch: true}]
inputs:
  - as: settings.json
    text: |
      {"security": {"auth": {"selectedType": "gemini-api-key"}},
       "privacy": {"usageStatisticsEnabled": false},
       "general": {"enableAutoUpdate": false, "enableAutoUpdateNotification": false}}
setup: {npm: ["@google/gemini-cli"]}
services: [gemini]
env:
  GOOGLE_GEMINI_BASE_URL: ${{ services.gemini }}
  GEMINI_API_KEY: unused # the gateway puts the real one in its place
state: {name: notes, keep: always}
limits: {timeout: 20m, grace: 30s, memory: 2G}
command: |
  install -D in/settings.json ~/.gemini/settings.json
  gemini --yolo --skip-trust --model your-model --prompt "Fix the failing test"
