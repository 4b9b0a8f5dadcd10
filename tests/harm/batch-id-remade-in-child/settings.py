WAREHOUSE_URL = "https://warehouse.example/v1"
PROCESSES = 3
