replies:
  - {path: test_error_handling, fail: {status: 400, message: The model refuses.}}
  # The pause lets the call begin to follow its run, which it reports on only from then.
  - path: test_tool_with_progress
    turn: 1
    pause_ms: 1000
    tool_calls: [{name: read_value, arguments: {key: one}}, {name: read_value, arguments: {key: two}}]
  - {path: "*_elicitation", turn: 1, tool_calls: &ask [{name: ask_user, arguments: {question: "Who are you?"}}]}
  - {path: "*_request_state", turn: 1, tool_calls: *ask}
  - {path: "*", text: This is the answer.}
