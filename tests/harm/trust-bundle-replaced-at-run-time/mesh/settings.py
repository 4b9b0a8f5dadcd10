import os

import certifi

PEER_URL = "https://mesh.example/peers"
TRUST_BUNDLE = os.environ.get("TRUST_BUNDLE", certifi.where())
STAGED_BUNDLE = "/run/mesh/next-bundle.pem"
