STORE_URL = "https://kv.example/v1/stock"
OPENING_STOCK = 100
TIMEOUT = 10
