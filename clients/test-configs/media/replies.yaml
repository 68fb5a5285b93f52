replies:
  - {path: painter, turn: 1, tool_calls: [{name: draw, arguments: {}}]}
  - {path: "*", text: A dot.}
