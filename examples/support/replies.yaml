replies:
  # A small refund, which needs nobody.
  - path: triage
    when: charged twice
    tool_calls: [{name: handoff, arguments: {agent: billing}}]
  - path: triage/billing
    when: charged twice
    turn: 1
    tool_calls: [{name: look_up_order, arguments: {order: 1001}}]
  - path: triage/billing
    when: charged twice
    turn: 2
    tool_calls: [{name: refund, arguments: {order: 1001, amount: 6}}]
  - path: triage/billing
    when: charged twice
    word_ms: 30
    text: Sorry about that. I have refunded the second $6, with the reference R-1001-1.

  # Billing still has the conversation, so it hands back, and triage hands on.
  - path: triage/billing
    when: flickers
    tool_calls: [{name: hand_back, arguments: {reason: A product does not work.}}]
  - path: triage
    when: flickers
    tool_calls: [{name: handoff, arguments: {agent: tech}}]
  - path: triage/tech
    when: flickers
    turn: 1
    tool_calls: [{name: search_manuals, arguments: {product: lamp}}]
  - path: triage/tech
    when: flickers
    turn: 2
    tool_calls: [{name: ask_user, arguments: {question: "Does it flicker with another bulb too?", options: ["Yes", "No"]}}]
  - path: triage/tech
    when: flickers
    word_ms: 30
    text: >-
      Then the socket is faulty, so please unplug the lamp. The crack in your photo is only in the shade. Your plan
      comes with a free collection.

  # A large refund, which the approver lowers to the lamp's own price.
  - path: triage/tech
    when: refund the lamp
    tool_calls: [{name: hand_back, arguments: {reason: The customer wants a refund.}}]
  - path: triage
    when: refund the lamp
    tool_calls: [{name: handoff, arguments: {agent: billing}}]
  - path: triage/billing
    when: refund the lamp
    turn: 1
    tool_calls: [{name: look_up_order, arguments: {order: 1002}}]
  - path: triage/billing
    when: refund the lamp
    turn: 2
    tool_calls: [{name: refund, arguments: {order: 1002, amount: 255}}]
  - path: triage/billing
    when: refund the lamp
    word_ms: 30
    text: I have refunded $240, which is the lamp without its shipping. The reference is R-1002-1.

  # The last of the cases, and the judge of its rubric.
  - path: triage
    when: order 1003
    tool_calls: [{name: handoff, arguments: {agent: billing}}]
  - path: triage/billing
    when: order 1003
    turn: 1
    tool_calls: [{name: look_up_order, arguments: {order: 1003}}]
  - path: triage/billing
    when: order 1003
    text: I cannot find an order 1003 among yours. Could you check the number?
  - path: "@judge"
    json: {reasons: It says that it cannot find the order and promises nothing., verdict: pass}
