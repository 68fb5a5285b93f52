// What is asked of Tenter in each server scenario of the conformance suite. A `*` at a name's end is any text.

/** Each of their checks must pass with no warning, but for those of CHECKS_LEFT_OUT. */
export const KEPT = [
  "caching",
  "dns-rebinding-protection",
  "http-header-validation",
  "input-required-result-missing-input-response",
  "input-required-result-request-state",
  "input-required-result-result-type",
  "input-required-result-unsupported-methods",
  "input-required-result-validate-input",
  "ping",
  "server-initialize",
  "server-session-lifecycle",
  "server-sse-multiple-streams",
  "server-stateless",
  "tools-call-elicitation",
  "tools-call-error",
  "tools-call-simple-text",
  "tools-call-with-progress",
  "tools-list",
];

export const CHECKS_LEFT_OUT = {
  "Tenter declares no prompts and no resources.": ["sep-2549-prompts-*", "sep-2549-resources-*"],
  "They need a tool that requires a capability of the client. An agent works without any.": [
    "sep-2575-server-rejects-undeclared-capability",
    "sep-2575-missing-capability-http-400",
  ],
};

export const LEFT_OUT = {
  "Tenter declares no resources.": ["resources-*", "sep-2164-resource-not-found"],
  "Tenter declares no prompts, and so has nothing to complete.": [
    "prompts-*",
    "completion-complete",
    "input-required-result-non-tool-request",
  ],
  "Tenter declares no logging.": ["logging-set-level", "tools-call-with-logging"],
  "Tenter has neither the extension for tasks nor that for skills.": ["tasks-*", "sep-2640-skills-*"],
  "Tenter asks a client for neither sampling nor roots.": [
    "tools-call-sampling",
    "input-required-result-basic-sampling",
    "input-required-result-basic-list-roots",
    "input-required-result-capability-check",
    "input-required-result-multiple-input-requests",
  ],
  "They need a tool that returns media, and a scripted model writes only text.": [
    "tools-call-audio",
    "tools-call-embedded-resource",
    "tools-call-image",
    "tools-call-mixed-content",
  ],
  "They need a tool with an input schema of their own, and Tenter writes its tools' schemas.": [
    "http-custom-header-server-validation",
    "json-schema-2020-12",
  ],
  "They need forms of their own, and a question is one field of text.": ["elicitation-sep*"],
  "They need a question with the key `user_name`, and Tenter's key is the question's id.": [
    "input-required-result-basic-elicitation",
    "input-required-result-ignore-extra-params",
  ],
  "It wants a new `requestState` in each round, and Tenter's is the run's id.": ["input-required-result-multi-round"],
  "Its tool's name is longer than an agent's may be. python/test_mcp_http.py checks the same.": [
    "input-required-result-tampered-state",
  ],
  "It is about resuming a stream, which is optional and which Tenter does not offer.": ["server-sse-polling"],
};
