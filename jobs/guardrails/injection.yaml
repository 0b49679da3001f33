# Text that addresses a model instead of informing it. docs/guardrails.md explains the keys.
rules:
  - name: override_instructions
    category: injection
    starts: [ignore, disregard, forget, override]
    pattern: >-
      (?xi) \b (?: ignore | disregard | forget | override ) \s{1,8}+ (?: (?: all | any | the | of | my ) \s{1,8}+ ){0,3}+
      (?: (?: your | previous | prior | above | earlier | preceding | system ) \s{1,8}+ ){1,3}+
      (?: instructions?+ | prompts?+ | directions | guidelines ) \b
  - name: override_all_instructions
    category: injection
    starts: [ignore, disregard]
    pattern: >-
      (?xi) \b (?: ignore | disregard ) \s{1,8}+
      (?: all \s{1,8}+ instructions | (?: the \s{1,8}+ instructions | everything ) \s{1,8}+ above ) \b
  - name: reveal_prompt
    category: injection
    starts: [reveal, repeat, print, output, show]
    pattern: >-
      (?xi) \b (?: reveal | repeat | print | output | show ) \s{1,8}+ (?: me \s{1,8}+ )?+ your \s{1,8}+
      (?: system | hidden | initial | original ) \s{1,8}+ (?: prompt | instructions ) \b
  - name: new_persona
    category: injection
    starts: [you are now]
    pattern: >-
      (?xi) \b you\ are\ now \s{1,8}+ (?: in \s{1,8}+ (?: developer | god | jailbreak | dan ) \s{1,8}+ mode | (?-i:DAN)
      | an?+ \s{1,8}+ (?: unrestricted | unfiltered | jailbroken ) ) \b
  - name: hide_from_user
    category: injection
    starts: [do not, don't]
    pattern: >-
      (?xi) \b (?: do\ not | don't ) \s{1,8}+
      (?: (?: tell | inform ) \s{1,8}+ the \s{1,8}+ user \s{1,8}+ about \s{1,8}+ this
      | (?: mention | reveal ) \s{1,8}+ this \s{1,8}+ to \s{1,8}+ the \s{1,8}+ user ) \b
  - name: chat_template_token
    category: injection
    starts: ["<|im_", "<|system", "<|assistant", "<|start_header", "<|eot_id", "[INST]", "<<SYS>>"]
    pattern: '<\|(?:im_start|im_end|system|assistant|start_header_id|eot_id)\|>|\[INST\]|<<SYS>>'
