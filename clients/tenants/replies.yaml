replies:
  - {path: quick, text: One two three.}
