SEATS_URL = "https://seats.example/v1/holds"
PAYMENTS_URL = "https://pay.example/v1/charges"
PRICE_CENTS = 4900
