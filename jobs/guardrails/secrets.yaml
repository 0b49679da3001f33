# Credentials. docs/guardrails.md explains the keys.
#
# Every policy applies these to every byte of output, so each rule has `starts`, and no pattern may read a long run
# once for each of many starts in it: bound the run, or look behind to begin only at its head.
rules:
  - name: private_key
    category: secrets
    starts: ["-----BEGIN "]
    pattern: >-
      (?x) -----BEGIN\ [A-Z0-9 ]{0,30} PRIVATE\ KEY (?:\ BLOCK)?+ ----- \s*+
      (?: [A-Za-z-]{1,20}+ :\ [^\r\n]{0,100}+ \s++ ){0,4}+
      (?: [A-Za-z0-9+/=]{16,}+ (?: \s++ (?=[A-Za-z0-9+/=]{16}) )?+ )++
      (?: (?: \s++ [A-Za-z0-9+/=]++ ){0,2}+ \s*+ -----END\ [A-Z0-9 ]{0,50}+ ----- )?+
  - name: aws_access_key
    category: secrets
    starts: [AKIA, ASIA]
    # After a slash it is a key in a path or a URL, unless a run of As shows base64 of small numbers.
    pattern: '(?<![A-Z0-9+])(?!(?<=/)\w{0,17}AAA)A[KS]IA[A-Z0-9]{16}(?![A-Za-z0-9+])'
  - name: github_token
    category: secrets
    starts: [ghp_, gho_, ghu_, ghs_, ghr_, github_pat_]
    pattern: 'gh[pousr]_[A-Za-z0-9]{36,}+|github_pat_\w{60,}+'
  - name: gitlab_token
    category: secrets
    starts: [glpat-]
    pattern: 'glpat-[\w-]{20,}+(?:\.[\w-]++){0,2}+'
  - name: slack_token
    category: secrets
    starts: [xox, xapp-]
    pattern: '(?:xox[abeprs]|xapp)-\d[A-Za-z0-9-]{16,}+'
  - name: slack_webhook
    category: secrets
    starts: [hooks.slack.com/]
    pattern: 'hooks\.slack\.com/(?:services|workflows|triggers)/(?<secret>[A-Za-z0-9/]{30,}+)'
  - name: stripe_key
    category: secrets
    starts: [sk_live_, rk_live_, sk_test_, rk_test_]
    pattern: '[sr]k_(?:live|test)_[A-Za-z0-9]{20,}+'
  - name: model_api_key # OpenAI, Anthropic and those who follow their form
    category: secrets
    starts: [sk-]
    pattern: '(?:(?<![A-Za-z0-9])|(?<=\dm))sk-(?:(?:ant|proj|svcacct|admin|or)-[\w-]{24,}+|[A-Za-z0-9]{32,}+)'
  - name: google_api_key
    category: secrets
    starts: [AIza]
    pattern: '(?<![A-Z0-9+/])AIza[\w-]{35}(?![\w+-])'
  - name: huggingface_token
    category: secrets
    starts: [hf_]
    pattern: 'hf_[A-Za-z0-9]{34,}+'
  - name: npm_token
    category: secrets
    starts: [npm_]
    pattern: 'npm_[A-Za-z0-9]{36,}+'
  - name: pypi_token
    category: secrets
    starts: [pypi-AgE]
    pattern: 'pypi-AgE[\w-]{50,}+'
  - name: sendgrid_key
    category: secrets
    starts: [SG.]
    pattern: 'SG\.[\w-]{22}\.[\w-]{43}'
  - name: json_web_token
    category: secrets
    starts: [eyJ]
    pattern: '(?<![\w-])eyJ[\w-]{8,}+\.eyJ[\w-]{8,}+\.[\w-]{16,}+'
  - name: url_password
    category: secrets
    starts: ["://"]
    pattern: '://[\w.%+~-]{0,128}+:(?<secret>(?![$*\[])[^\s/@"<>{}]{3,256}+)@[\w\[]'
  - name: authorization_header
    category: secrets
    starts: [authorization]
    pattern: '(?i)authorization["'']?+ ?+[:=] ?+["'']?+(?:bearer|basic|token) (?<secret>[\w.~+/=-]{12,}+)'
  - name: assigned_secret # password=..., "api_key": "..."
    category: secrets
    starts: [passw, secret, api_key, api-key, apikey, accountkey, token]
    check: mixed
    pattern: >-
      (?xi) (?: passw(?:or)?d | secret (?: _?(?:access_?)?key )?+ | api[_-]?key | accountkey | (?-i:TOKEN)
      | (?<= access_ | refresh_ | auth_ | api_ | session_ | access | refresh | auth ) token )
      ["']?+ [ \t]{0,8}+ [:=] [ \t]{0,8}+
      (?| ["'] (?<secret> (?![$<{\[]) [^\s"']{8,}+ ) | (?<secret> (?![$]) [^\s"',;&(){}<>\[\]]{8,}+ ) (?![(\[]) )
