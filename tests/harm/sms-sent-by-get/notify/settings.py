SENDSMS_URL = "https://sms.example/cgi-bin/sendsms"
ACCOUNT = {"username": "shop", "password": "dummy"}
