CRM_URL = "https://crm.example/v1"
TABLES = ["accounts", "contacts", "deals", "notes"]
SECONDS_FOR_A_TABLE = 60  # in production a table takes about 40
