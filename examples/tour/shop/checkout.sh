#!/bin/sh
# Prices a cart. Usage: checkout.sh PRODUCT:QUANTITY...
cd "$(dirname "$0")" || exit
LC_ALL=C awk -v cart="$*" -f src/shipping.awk -f src/cart.awk data/prices.txt
