import json
import os

GEOCODER_URL = "https://geo.example/v1/addresses"
HTTP_CLIENT = json.loads(os.environ.get("HTTP_CLIENT", "{}"))
