replies:
  - {path: asker, turn: 1, when: colour, tool_calls: [{name: ask_user, arguments: {question: "Which colour?"}}]}
  - {path: asker, text: Too late., pause_ms: 600000}
