replies:
  # The pause lets a stream begin first, so that it gets this text, which the answer must then replace.
  - path: lead
    turn: 1
    pause_ms: 200
    text: Let me ask the judge.
    tool_calls: &delegate [{name: delegate, arguments: {agent: judge, goal: Rate the report.}}]
  - {path: lead, word_ms: 5, text: "It is serious: customers could not pay."}
  - {path: "**/judge", json: &verdict {summary: Checkout was slow., serious: true}}
  - {path: judge, json: *verdict}
  - {path: writer, word_ms: 5, text: Le café coûte 3 € ☕ today.}
  - {path: clerk, turn: 1, when: twice, tool_calls: [{name: ask_user, arguments: {question: "Which order?"}}]}
  - {path: clerk, turn: 2, when: twice, tool_calls: &how [{name: ask_user, arguments: {question: "Refund how?", options: [Card, Voucher]}}]}
  - {path: clerk, turn: 1, tool_calls: *how}
  - {path: clerk, text: The refund is made.}
  - {path: sleeper, pause_ms: 600000, text: Too late.}
  # With "Rate it", the child works between two approvals, so a caller is sure to be listening then.
  - {path: guarded, turn: 1, tool_calls: &read [{name: read_value, arguments: {key: report}}]}
  - {path: guarded, turn: 2, when: rate it, tool_calls: *delegate}
  - {path: guarded, turn: 3, when: rate it, tool_calls: *read}
  - {path: guarded, text: The call is settled.}
  - {path: broken, fail: {status: 400, message: The model refuses.}}
