PRICES_URL = "https://prices.example/v1/lists"
REGIONS = [f"region-{number}" for number in range(30)]
