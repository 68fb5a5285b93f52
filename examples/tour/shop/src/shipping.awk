# What an order pays for shipping, in dollars.
BEGIN {
    FREE_FROM = 50
    FLAT_RATE = 4.95
}

function shipping_for(subtotal) {
    if (subtotal >= FREE_FROM)
        return 0
    return FLAT_RATE
}
