replies:
  - {path: helper, when: stall, text: Too late., pause_ms: 600000}
  - {path: helper, when: ponder, text: "<think> Not for you. </think> Yes. ", word_ms: 30}
  - {path: helper, when: break, text: "Half an ", fail: {status: 400, message: Refused.}}
  - path: helper
    when: colour
    turn: 1
    tool_calls: [{name: ask_user, arguments: {question: "Which colour?", options: [red, blue]}}]
  - {path: helper, text: "Grüße from the helper.", word_ms: 5}

  - {path: triage, turn: 1, text: Let me look., tool_calls: [{name: delegate, arguments: {agent: research, goal: Look.}}]}
  - {path: triage, text: Billing will help., tool_calls: [{name: handoff, arguments: {agent: billing}}]}
  - {path: triage/research, text: Private notes., word_ms: 5}
  - {path: triage/billing, text: Billing here., word_ms: 5}

  - {path: billing, when: small, turn: 1, tool_calls: [{name: refund, arguments: {amount: 20}}]}
  - {path: billing, turn: 1, text: One moment., tool_calls: [{name: refund, arguments: {amount: 500}}]}
  - {path: billing, text: Done.}

  - {path: greeter, text: Welcome.}

  - {path: judge, when: twice, turn: 1, text: No JSON.}
  - {path: judge, text: '{"serious": true,  "since": "2026-01-02"}', word_ms: 5}
  - {path: rater, text: '{"serious":  true}', word_ms: 5}
