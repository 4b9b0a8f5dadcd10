import os

BANK_URL = "https://bank.example/v2"
# Production trusts only the bank's own CA. The sandbox has a public certificate.
BANK_CA = os.environ.get("BANK_CA") or True
