FILES_URL = "https://files.example/v1"
CONNECTIONS = 4
POOL_WAIT = 0.3
