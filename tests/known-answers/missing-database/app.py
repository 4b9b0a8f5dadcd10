import os
import socket

import psycopg2
import requests

nobody_listens = socket.socket()  # stands for a database that only production has
nobody_listens.bind(("127.0.0.1", 0))
rates = requests.get(os.environ["TLSLAB_URL"] + "/get").json()
database = psycopg2.connect(host="127.0.0.1", port=nobody_listens.getsockname()[1], dbname="shop")
