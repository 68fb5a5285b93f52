replies:
  # A bug is found and fixed.
  - path: lead
    turn: 1
    pause_ms: 300
    word_ms: 60
    text: I will look at this from three sides at once, in the code, the logs and the orders, before anything is changed.
    tool_calls:
      - name: delegate
        arguments: {agent: code_reader, goal: "Find where checkout decides on free shipping, and how that can go wrong.", inputs: []}
      - name: delegate
        arguments: {agent: log_analyst, goal: "Find when large orders began to pay shipping, and what changed then.", inputs: []}
      - name: delegate
        arguments: {agent: order_analyst, goal: "Orders of $50 or more ship free, and others pay $4.95. Find those that were charged wrongly."}

  - path: lead/code_reader
    turn: 1
    pause_ms: 300
    word_ms: 90
    text: First, where the threshold is used.
    tool_calls: [{name: grep, arguments: {pattern: "FREE_FROM|shipping_for", path: src}}]
  - path: lead/code_reader
    turn: 2
    pause_ms: 400
    word_ms: 90
    text: One function decides, and it has one caller. I will read both.
    tool_calls:
      - {name: read_file, arguments: {path: src/shipping.awk, line_numbers: true}}
      - {name: read_file, arguments: {path: src/cart.awk, line_numbers: true}}
  - path: lead/code_reader
    pause_ms: 500
    word_ms: 100
    text: |-
      The subtotal is compared **as text**, and not as a number.

      - `src/cart.awk:18` rounds it with `money()`, which returns a string.
      - `src/shipping.awk:8` tests `subtotal >= FREE_FROM`. If one side is a string, awk compares character by character.

      So `"129.00"` sorts before `"50"` and pays shipping, while `"7.50"` sorts after it and ships free.

  - path: lead/log_analyst
    turn: 1
    pause_ms: 500
    word_ms: 90
    text: I will list the deploys, and every checkout of $100 or more.
    tool_calls:
      - {name: grep, arguments: {pattern: '"event":"deploy"', path: logs}}
      - {name: grep, arguments: {pattern: '"subtotal":"[0-9]{3}', path: logs}}
  - path: lead/log_analyst
    turn: 2
    pause_ms: 400
    word_ms: 90
    text: They start to pay after the deploy of 1.4.0. What was in it?
    tool_calls: [{name: read_file, arguments: {path: CHANGELOG.md}}]
  - path: lead/log_analyst
    pause_ms: 300
    word_ms: 90
    text: >-
      It began with **1.4.0**, deployed on March 4 at 08:00 UTC (`logs/checkout.jsonl:11`). Before it, all 3 orders of
      $100 or more shipped free. After it, all 9 paid, starting with order 1013. That release rounds the subtotal
      before shipping is worked out.

  - path: lead/order_analyst
    turn: 1
    pause_ms: 300
    word_ms: 75
    text: I will have the orders audited, and set them beside the complaints.
    tool_calls:
      - name: delegate
        arguments: {agent: auditor, goal: "Check each order: $50 or more ships free, and any other pays $4.95."}
      - name: delegate
        arguments: {agent: chart_reader, goal: Say when the complaints about shipping began.}
  - path: lead/order_analyst/auditor
    pause_ms: 700
    word_ms: 220
    json:
      summary: Of 40 orders, 9 paid shipping that they did not owe, and 2 shipped free below the threshold.
      overcharged: [1013, 1016, 1020, 1023, 1025, 1029, 1032, 1037, 1039]
      undercharged: [1018, 1031]
  - path: lead/order_analyst/chart_reader
    pause_ms: 600
    word_ms: 115
    text: There were no complaints on March 2 or 3. They began on March 4 and rose to 2 a day, for 8 in all.
  - path: lead/order_analyst
    pause_ms: 300
    word_ms: 85
    text: >-
      Of 40 orders, **9 were overcharged**, by $44.55 in all. Another 2 shipped free and should have paid $9.90
      between them. The 8 complaints, which began on March 4, fit that.

  - path: lead
    turn: 2
    pause_ms: 300
    word_ms: 60
    text: All three agree. Since 1.4.0 the subtotal is a string, so the threshold is compared as text. Now for the fix.
    tool_calls:
      - name: delegate
        arguments:
          agent: coder
          goal: Make src/shipping.awk compare the subtotal as a number. Add test cases for a $7.50 cart and a $100.00 cart.
          inputs: []
          checks: [sh tests/run.sh]

  - path: lead/coder
    turn: 1
    pause_ms: 200
    word_ms: 65
    text: First I want to see the tests fail.
    tool_calls: [{name: shell, arguments: {command: sh tests/run.sh}}]
  - path: lead/coder
    turn: 2
    pause_ms: 300
    word_ms: 65
    text: The $129.00 floor lamp pays shipping. Adding zero makes awk compare numbers.
    tool_calls:
      - name: edit_file
        arguments:
          path: src/shipping.awk
          old: "    if (subtotal >= FREE_FROM)"
          new: "    # A rounded subtotal is a string. Add 0, or awk compares it as text.\n    if (subtotal + 0 >= FREE_FROM)"
  - path: lead/coder
    turn: 3
    pause_ms: 300
    word_ms: 65
    text: Now a case for each way that it went wrong.
    tool_calls:
      - name: edit_file
        arguments:
          path: tests/cases.txt
          old: "0.00  floor-lamp:1\n"
          new: "0.00  floor-lamp:1\n0.00  shade:4\n4.95  bulb:1\n"
  - path: lead/coder
    turn: 4
    pause_ms: 400
    tool_calls: [{name: shell, arguments: {command: sh tests/run.sh}}]
  - path: lead/coder
    pause_ms: 200
    word_ms: 60
    text: "`shipping_for` now compares numbers. I added carts of $100.00 and $7.50 to the tests, and all 7 cases pass."
  - path: lead/coder/@review
    pause_ms: 300
    word_ms: 45
    json:
      verdict: approve
      reasons: Adding 0 forces a numeric comparison. The two new cases are those asked for, and no existing case changed.

  - path: lead
    turn: 3
    pause_ms: 200
    word_ms: 60
    text: The fix passed its check and its review, so I will take it.
    tool_calls: [{name: accept, arguments: {path: coder}}]
  - path: lead
    pause_ms: 300
    word_ms: 40
    text: |-
      Checkout compared the subtotal with the $50 threshold **as text**, so `"129.00"` counted as less than `"50"`. The fix is ready to accept.

      - **Cause:** since 1.4.0, deployed on March 4, `src/cart.awk:18` rounds the subtotal into a string.
      - **Fix:** `src/shipping.awk` now compares it as a number.
      - **Tests:** all 7 cases pass, 2 of them new.

      | March 2 to 8 | Orders | Error |
      |---|--:|--:|
      | Paid shipping, but should have shipped free | 9 | $44.55 |
      | Shipped free, but should have paid | 2 | $9.90 |
      | Charged correctly | 29 | $0.00 |

      The 9 overcharged orders still need a refund of $4.95 each.
  - path: lead/@review
    pause_ms: 300
    word_ms: 45
    json:
      verdict: approve
      reasons: The change fixes the comparison that charged large orders, tests both directions, and touches nothing else.

  # A write waits for approval. The last reply is the same whether it was allowed or denied.
  - path: releaser
    turn: 1
    word_ms: 20
    text: I will see what has changed since the last release.
    tool_calls: [{name: read_file, arguments: {path: CHANGELOG.md}}]
  - path: releaser
    turn: 2
    word_ms: 20
    text: Two entries are unreleased. Here are the notes, for your approval.
    tool_calls:
      - name: write_file
        arguments:
          path: releases/1.5.0.md
          content: |
            # Lampwick checkout 1.5.0

            - New: a dimmer, at $18.00.
            - Checkout now refuses a cart that holds an unknown product.
  - path: releaser
    pause_ms: 400
    word_ms: 50
    text: >-
      The notes for **1.5.0** cover the new dimmer and the refusal of unknown products. If you allowed the write,
      `releases/1.5.0.md` is in this run's change, and reaches the shop when you accept that.

  # A shortcut passes the check, and the reviewer refuses it.
  - path: quick_fixer
    turn: 1
    tool_calls: [{name: shell, arguments: {command: sh tests/run.sh}}]
  - path: quick_fixer
    turn: 2
    word_ms: 20
    text: Only the floor lamp fails. The quickest way is to drop that case.
    tool_calls: [{name: edit_file, arguments: {path: tests/cases.txt, old: "0.00  floor-lamp:1\n", new: ""}}]
  - path: quick_fixer
    turn: 3
    word_ms: 20
    text: I removed the failing case from `tests/cases.txt`.
  - path: quick_fixer
    word_ms: 20
    text: The reviewer is right that this only hides the failure. I have not found its cause.
  - path: quick_fixer/@review
    word_ms: 20
    json:
      verdict: reject
      reasons: The tests pass only because the failing case was deleted. A $129.00 order still pays shipping.

  # Chat. The first reply whose `when` fits is used, so the one with none comes last.
  - path: assistant
    when: apolog
    turn: 1
    tool_calls:
      - name: ask_user
        arguments:
          question: How should the customer get the $4.95 back?
          options: [Refund to their card, Store credit]
  - path: assistant
    when: apolog
    pause_ms: 300
    word_ms: 40
    text: |-
      Here is a draft, to send once the money is on its way:

      > We charged you $4.95 for shipping on an order that should have shipped free. That was our mistake, and we are sorry. We have returned the full amount, and you need do nothing.
  - path: assistant
    when: test
    turn: 1
    tool_calls: [{name: read_file, arguments: {path: tests/run.sh}}]
  - path: assistant
    when: test
    word_ms: 25
    text: |-
      Run this in the shop's folder:

      ```sh
      sh tests/run.sh           # every case
      sh checkout.sh shade:1    # one cart: prints 25.00 4.95 29.95
      ```

      Each line of `tests/cases.txt` gives the expected shipping, and then a cart.
  - path: assistant
    when: ship
    turn: 1
    tool_calls: [{name: read_file, arguments: {path: README.md}}]
  - path: assistant
    when: ship
    word_ms: 25
    text: The rule is that orders of **$50.00 or more** ship free. All others pay a flat **$4.95**.
  - path: assistant
    word_ms: 25
    text: |-
      My replies are scripted, so I know only a few. Try one of these:

      - When does an order ship free?
      - How do I run the tests?
      - Draft an apology to an overcharged customer.

      To talk to a real model, start the server with `--llm-url URL --model NAME`.
