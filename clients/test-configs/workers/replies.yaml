replies:
  - {path: job, text: A model's answer.}
  - {path: adder, turn: 1, tool_calls: [{name: add, arguments: {a: 9007199254740993, b: 2}}]}
  - {path: adder, text: Added.}
