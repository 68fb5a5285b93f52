replies:
  - {path: writer, turn: 1, tool_calls: [{name: write_file, arguments: {path: note.txt, content: "Noted.\n"}}]}
  - {path: writer, text: Done.}
