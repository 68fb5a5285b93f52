replies:
  - {path: helper, when: stall, text: Begun and never done., word_ms: 600000}
  - {path: helper, when: thanks, text: You are welcome., word_ms: 5}
  - path: helper
    when: paint
    turn: 1
    tool_calls: [{name: ask_user, arguments: {question: "Which colour?", options: [red, blue]}}]
  - {path: helper, text: "Grüße, it is done.", word_ms: 5}
