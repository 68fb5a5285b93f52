replies:
  - {path: desk, when: refund, turn: 1, tool_calls: [{name: refund, arguments: {order: 1002, dollars: 40}}]}
  - {path: desk, when: refund, text: The refund is on its way., word_ms: 30}
  - {path: desk, turn: 1, tool_calls: [{name: look_up_order, arguments: {order: 1002}}]}
  - {path: desk, text: "I am sorry. Order 1002 was a teapot, for 40 dollars.", word_ms: 30}
