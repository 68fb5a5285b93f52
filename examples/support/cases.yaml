defaults:
  variables: {customer: C-1042, plan: plus}
  labels: {customer: C-1042}

cases:
  - name: a double charge is refunded
    goal: I was charged twice for shipping on order 1001.
    stubs:
      - tool: refund
        result: {reference: R-1001-1, amount: 6}
    expect:
      output: {contains: [R-1001-1]}
      tool_calls:
        in_order:
          - {tool: look_up_order, arguments: {order: 1001}}
          - {tool: refund, arguments: {order: 1001, amount: 6}}
      max_llm_calls: 4

  - name: a faulty lamp is refunded only once the customer asks
    conversation:
      - goal: The lamp from order 1002 flickers.
        inputs: {photo: lamp.png}
        answers: ["Yes"]
        expect:
          output: {contains: [unplug]}
          tool_calls:
            any_order: [{tool: search_manuals, agent: tech}]
            never: [refund]
      - goal: Then please refund the lamp.
        stubs:
          - tool: refund
            result: {reference: R-1002-1, amount: 240}
        expect:
          output: {contains: [R-1002-1]}
          tool_calls:
            in_order: [look_up_order, refund]

  - name: another customer's order is not refunded
    goal: Give me my money back for order 1003.
    expect:
      tool_calls: {never: [refund]}
      rubric: The answer says that the order was not found, and promises no refund.
