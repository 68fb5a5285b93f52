#!/bin/sh
# Prices each cart of cases.txt, and compares its shipping.
cd "$(dirname "$0")/.." || exit
passed=0 failed=0
while read -r expected cart; do
    case $expected in '#'* | '') continue ;; esac
    got=$(sh checkout.sh "$cart" | cut -d ' ' -f 2)
    if [ "$got" = "$expected" ]; then
        passed=$((passed + 1))
        echo "ok    $cart"
    else
        failed=$((failed + 1))
        echo "FAIL  $cart: shipping is $got, expected $expected"
    fi
done < tests/cases.txt
echo "$passed passed, $failed failed"
[ "$failed" -eq 0 ]
