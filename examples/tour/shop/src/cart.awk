# Reads the price list, then prints the cart's subtotal, shipping and total.
function money(amount) {
    return sprintf("%.2f", amount)
}

{ price[$1] = $2 }

END {
    count = split(cart, items, " ")
    for (i = 1; i <= count; i++) {
        split(items[i], item, ":")
        if (!(item[1] in price)) {
            print "unknown product: " item[1]
            exit 1
        }
        sum += price[item[1]] * item[2]
    }
    subtotal = money(sum)
    shipping = shipping_for(subtotal)
    print subtotal, money(shipping), money(subtotal + shipping)
}
