replies:
  - {path: lead, turn: 1, tool_calls: [{name: delegate, arguments: {agent: helper, goal: Help.}}]}
  - {path: lead, text: Done.}
  - {path: lead/helper, text: Helped.}

  - {path: writer, turn: 1, tool_calls: [{name: write_file, arguments: {path: note.txt, content: "one\n"}}]}
  - {path: writer, turn: 2, tool_calls: [{name: write_file, arguments: {path: note.txt, content: "two\n"}}]}
  - {path: writer, turn: 3, tool_calls: [{name: write_file, arguments: {path: note.txt, content: "three, and longer\n"}}]}
  - {path: writer, turn: 4, tool_calls: [{name: write_file, arguments: {path: note.txt, content: "four\n"}}]}
  - {path: writer, text: Too late., pause_ms: 600000}
