import os

LEDGER_URL = "https://ledger.example/v1"
# Set where several workers run on one host. A single worker needs no lock files.
LOCK_DIR = os.environ.get("LOCK_DIR")
