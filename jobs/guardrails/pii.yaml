# Personal data. docs/guardrails.md explains the keys.
rules:
  - name: email_address
    category: pii
    hint: '@'
    pattern: >-
      (?x) (?<![\w.%+-]) (?!git@) \w [\w.%+-]{0,63}+ @ (?: [A-Za-z0-9][A-Za-z0-9-]{0,62}+ \. ){1,8}
      (?! (?:png|jpg|svg|service)\b ) (?: [a-z]{2,24}+ | [A-Z]{2,24}+ ) (?!\w)
  - name: payment_card
    category: pii
    check: luhn
    hint: '\d{15}|\d[ -]\d{4}(?:\d\d)?[ -]\d{4}'
    pattern: >-
      (?x) (?<!\w) (?<!\d\.) (?: (?: 4\d | 5[1-5] | 2[2-7] | 35 | 6[0245] ) \d\d ([ -]?+) \d{4} \1 \d{4} \1 \d{4}
      | 3[47] \d\d ([ -]?+) \d{6} \2 \d{5} ) (?!\w|\.\d)
  - name: iban
    category: pii
    check: iban
    hint: '(?i)[A-Z]{2}\d\d[A-Z0-9 ]{11}'
    pattern: '(?i)\b[A-Z]{2}\d\d(?:[A-Z0-9]{11,30}+|(?: [A-Z0-9]{4}\b){2,7}+(?: [A-Z0-9]{1,3}\b)?+)\b'
  - name: us_social_security_number
    category: pii
    hint: '-\d\d-\d{4}'
    pattern: '(?<![\w-])(?!000|666)[0-8]\d\d-(?!00)\d\d-(?!0000)\d{4}(?!\w|-\d)'
  - name: phone_number
    category: pii
    hint: '\+[1-9]'
    pattern: '(?<![\w+])\+[1-9](?:[ ()-]{0,2}+\d){9,14}+(?!\w|\.\d)'
  - name: us_phone_number
    category: pii
    hint: '\d{3}-\d{4}'
    pattern: '(?<![\w-])(?:\([2-9]\d\d\) ?+|[2-9]\d\d-)[2-9]\d\d-\d{4}(?!\w|-\d)'
