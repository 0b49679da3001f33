# What differs between two runs of one job, though nothing that matters has changed. A replay passes over it. A service's
# `replay_ignore` in a policy adds to this.

# Paths in a JSON request. A * stands for any name or index.
fields:
  - metadata.user_id # Anthropic's; Claude Code puts its device and session there
  - user # OpenAI's
  - safety_identifier
  - prompt_cache_key
  - client_metadata # Codex
  - input[*].id
  - contents[*].parts[*].function*.id # Gemini CLI

# PCRE2 patterns, for the text of any string.
text:
  - "Today's date is [^.\\n]{1,80}" # Claude Code and Gemini CLI
  - '\bcch=[0-9a-f]+' # Claude Code
  - <current_date>[^<]{1,40}</current_date> # Codex
  - '(?m)^(?:Chunk ID: [0-9a-f]+|Wall time: [0-9.]+ seconds)$'
  - 'Process Group PGID: \d+' # Gemini CLI
  - (?s)<available_skills>.*?</available_skills> # which it lists in any order
