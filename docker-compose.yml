# Generated from the stages by `make generated`. Build the images with `make images`, then:
#
#     docker compose run --rm stage-2-py27
#     COUNT=5 DELAY=0.5 docker compose run --rm stage-3-py37
#     docker compose down --volumes
#
# The images exist only on your engine. No registry is asked for them, where the names could be anyone's.
x-stage: &stage
  profiles: [stages]
  pull_policy: never
  init: true
  working_dir: /lab/work
  networks: [lab]
  volumes: ["ca:/ca:ro"]
  depends_on:
    server:
      condition: service_healthy

networks:
  lab:
    internal: true

volumes:
  ca: {}

services:
  server:
    image: tlslab/server:compose
    pull_policy: never
    command: ["python", "-m", "tlslab_server", "--host", "0.0.0.0", "--name", "server.tlslab.test", "--ca-file", "/ca/ca.pem", "--require-sni"]
    init: true
    volumes: ["ca:/ca"]
    networks:
      lab:
        aliases: [server.tlslab.test]
    healthcheck:
      test: ["CMD", "python", "-c", "import socket; socket.create_connection(('localhost', 8080)).close(); open('/ca/ca.pem')"]
      interval: 1s
      retries: 60

  # 15-old-servers needs another server or network, so it runs only with `tlslab run`.

  # 17-unfired-timeout needs another server or network, so it runs only with `tlslab run`.

  # 18-slow-dns needs another server or network, so it runs only with `tlslab run`.

  stage-1-py27:
    <<: *stage
    image: tlslab/stage-1:py2.7
    command: ["python", "/opt/probe/summary.py", "fetch.py"]
    environment:
      TLSLAB_URL: "https://server.tlslab.test:8443"
      TLSLAB_HTTP_URL: "http://server.tlslab.test:8080"
      TLSLAB_CA: "/ca/ca.pem"
      SSL_CERT_FILE: "/opt/env/ssl/cacert.pem"
      no_proxy: "*"
      TLSLAB_COUNT: "${COUNT:-10}"
      TLSLAB_DELAY: "${DELAY:-1}"

  stage-1-py37:
    <<: *stage
    image: tlslab/stage-1:py3.7
    command: ["python", "/opt/probe/summary.py", "fetch.py"]
    environment:
      TLSLAB_URL: "https://server.tlslab.test:8443"
      TLSLAB_HTTP_URL: "http://server.tlslab.test:8080"
      TLSLAB_CA: "/ca/ca.pem"
      SSL_CERT_FILE: "/opt/env/ssl/cacert.pem"
      no_proxy: "*"
      TLSLAB_COUNT: "${COUNT:-10}"
      TLSLAB_DELAY: "${DELAY:-1}"

  stage-1-py313:
    <<: *stage
    image: tlslab/stage-1:py3.13
    command: ["python", "/opt/probe/summary.py", "fetch.py"]
    environment:
      TLSLAB_URL: "https://server.tlslab.test:8443"
      TLSLAB_HTTP_URL: "http://server.tlslab.test:8080"
      TLSLAB_CA: "/ca/ca.pem"
      SSL_CERT_FILE: "/opt/env/ssl/cacert.pem"
      no_proxy: "*"
      TLSLAB_COUNT: "${COUNT:-10}"
      TLSLAB_DELAY: "${DELAY:-1}"

  stage-2-py27:
    <<: *stage
    image: tlslab/stage-2:py2.7
    command: ["python", "/opt/probe/summary.py", "fetch.py"]
    environment:
      TLSLAB_URL: "https://server.tlslab.test:8443"
      TLSLAB_HTTP_URL: "http://server.tlslab.test:8080"
      TLSLAB_CA: "/ca/ca.pem"
      SSL_CERT_FILE: "/opt/env/ssl/cacert.pem"
      no_proxy: "*"
      TLSLAB_COUNT: "${COUNT:-10}"
      TLSLAB_DELAY: "${DELAY:-1}"

  stage-2-py37:
    <<: *stage
    image: tlslab/stage-2:py3.7
    command: ["python", "/opt/probe/summary.py", "fetch.py"]
    environment:
      TLSLAB_URL: "https://server.tlslab.test:8443"
      TLSLAB_HTTP_URL: "http://server.tlslab.test:8080"
      TLSLAB_CA: "/ca/ca.pem"
      SSL_CERT_FILE: "/opt/env/ssl/cacert.pem"
      no_proxy: "*"
      TLSLAB_COUNT: "${COUNT:-10}"
      TLSLAB_DELAY: "${DELAY:-1}"

  stage-2-py313:
    <<: *stage
    image: tlslab/stage-2:py3.13
    command: ["python", "/opt/probe/summary.py", "fetch.py"]
    environment:
      TLSLAB_URL: "https://server.tlslab.test:8443"
      TLSLAB_HTTP_URL: "http://server.tlslab.test:8080"
      TLSLAB_CA: "/ca/ca.pem"
      SSL_CERT_FILE: "/opt/env/ssl/cacert.pem"
      no_proxy: "*"
      TLSLAB_COUNT: "${COUNT:-10}"
      TLSLAB_DELAY: "${DELAY:-1}"
      TLSLAB_SETUP: "[[\"start\", \"/lab/work/inject_pyopenssl.py\"]]"

  stage-3-py27:
    <<: *stage
    image: tlslab/stage-3:py2.7
    command: ["python", "/opt/probe/summary.py", "fetch.py"]
    environment:
      TLSLAB_URL: "https://server.tlslab.test:8443"
      TLSLAB_HTTP_URL: "http://server.tlslab.test:8080"
      TLSLAB_CA: "/ca/ca.pem"
      SSL_CERT_FILE: "/opt/env/ssl/cacert.pem"
      no_proxy: "*"
      TLSLAB_COUNT: "${COUNT:-10}"
      TLSLAB_DELAY: "${DELAY:-1}"
      TLSLAB_SETUP: "[[\"start\", \"/lab/work/patch_gevent_openssl.py\"]]"

  stage-3-py37:
    <<: *stage
    image: tlslab/stage-3:py3.7
    command: ["python", "/opt/probe/summary.py", "fetch.py"]
    environment:
      TLSLAB_URL: "https://server.tlslab.test:8443"
      TLSLAB_HTTP_URL: "http://server.tlslab.test:8080"
      TLSLAB_CA: "/ca/ca.pem"
      SSL_CERT_FILE: "/opt/env/ssl/cacert.pem"
      no_proxy: "*"
      TLSLAB_COUNT: "${COUNT:-10}"
      TLSLAB_DELAY: "${DELAY:-1}"
      TLSLAB_SETUP: "[[\"start\", \"/lab/work/patch_gevent_openssl.py\"]]"

  stage-3-py313:
    <<: *stage
    image: tlslab/stage-3:py3.13
    command: ["python", "/opt/probe/summary.py", "fetch.py"]
    environment:
      TLSLAB_URL: "https://server.tlslab.test:8443"
      TLSLAB_HTTP_URL: "http://server.tlslab.test:8080"
      TLSLAB_CA: "/ca/ca.pem"
      SSL_CERT_FILE: "/opt/env/ssl/cacert.pem"
      no_proxy: "*"
      TLSLAB_COUNT: "${COUNT:-10}"
      TLSLAB_DELAY: "${DELAY:-1}"
      TLSLAB_SETUP: "[[\"start\", \"/lab/work/patch_gevent_openssl.py\"], [\"start\", \"/lab/work/inject_pyopenssl.py\"]]"

  stage-4-py27:
    <<: *stage
    image: tlslab/stage-4:py2.7
    command: ["python", "/opt/probe/summary.py", "fetch.py"]
    environment:
      TLSLAB_URL: "https://server.tlslab.test:8443"
      TLSLAB_HTTP_URL: "http://server.tlslab.test:8080"
      TLSLAB_CA: "/ca/ca.pem"
      SSL_CERT_FILE: "/opt/env/ssl/cacert.pem"
      no_proxy: "*"
      TLSLAB_COUNT: "${COUNT:-10}"
      TLSLAB_DELAY: "${DELAY:-1}"
      TLSLAB_SETUP: "[[\"start\", \"/lab/work/patch_gevent_openssl.py\"], [\"start\", \"/lab/work/add_recv_into.py\"]]"

  stage-4-py37:
    <<: *stage
    image: tlslab/stage-4:py3.7
    command: ["python", "/opt/probe/summary.py", "fetch.py"]
    environment:
      TLSLAB_URL: "https://server.tlslab.test:8443"
      TLSLAB_HTTP_URL: "http://server.tlslab.test:8080"
      TLSLAB_CA: "/ca/ca.pem"
      SSL_CERT_FILE: "/opt/env/ssl/cacert.pem"
      no_proxy: "*"
      TLSLAB_COUNT: "${COUNT:-10}"
      TLSLAB_DELAY: "${DELAY:-1}"
      TLSLAB_SETUP: "[[\"start\", \"/lab/work/patch_gevent_openssl.py\"], [\"start\", \"/lab/work/add_recv_into.py\"]]"

  stage-4-py313:
    <<: *stage
    image: tlslab/stage-4:py3.13
    command: ["python", "/opt/probe/summary.py", "fetch.py"]
    environment:
      TLSLAB_URL: "https://server.tlslab.test:8443"
      TLSLAB_HTTP_URL: "http://server.tlslab.test:8080"
      TLSLAB_CA: "/ca/ca.pem"
      SSL_CERT_FILE: "/opt/env/ssl/cacert.pem"
      no_proxy: "*"
      TLSLAB_COUNT: "${COUNT:-10}"
      TLSLAB_DELAY: "${DELAY:-1}"
      TLSLAB_SETUP: "[[\"start\", \"/lab/work/patch_gevent_openssl.py\"], [\"start\", \"/lab/work/add_recv_into.py\"], [\"start\", \"/lab/work/inject_pyopenssl.py\"]]"

  stage-5-py27:
    <<: *stage
    image: tlslab/stage-5:py2.7
    command: ["python", "/opt/probe/summary.py", "fetch.py"]
    environment:
      TLSLAB_URL: "https://server.tlslab.test:8443"
      TLSLAB_HTTP_URL: "http://server.tlslab.test:8080"
      TLSLAB_CA: "/ca/ca.pem"
      SSL_CERT_FILE: "/opt/env/ssl/cacert.pem"
      no_proxy: "*"
      TLSLAB_COUNT: "${COUNT:-10}"
      TLSLAB_DELAY: "${DELAY:-1}"
      TLSLAB_SETUP: "[[\"start\", \"/lab/work/patch_select.py\"]]"

  stage-5-py37:
    <<: *stage
    image: tlslab/stage-5:py3.7
    command: ["python", "/opt/probe/summary.py", "fetch.py"]
    environment:
      TLSLAB_URL: "https://server.tlslab.test:8443"
      TLSLAB_HTTP_URL: "http://server.tlslab.test:8080"
      TLSLAB_CA: "/ca/ca.pem"
      SSL_CERT_FILE: "/opt/env/ssl/cacert.pem"
      no_proxy: "*"
      TLSLAB_COUNT: "${COUNT:-10}"
      TLSLAB_DELAY: "${DELAY:-1}"
      TLSLAB_SETUP: "[[\"start\", \"/lab/work/patch_select.py\"]]"

  stage-5-py313:
    <<: *stage
    image: tlslab/stage-5:py3.13
    command: ["python", "/opt/probe/summary.py", "fetch.py"]
    environment:
      TLSLAB_URL: "https://server.tlslab.test:8443"
      TLSLAB_HTTP_URL: "http://server.tlslab.test:8080"
      TLSLAB_CA: "/ca/ca.pem"
      SSL_CERT_FILE: "/opt/env/ssl/cacert.pem"
      no_proxy: "*"
      TLSLAB_COUNT: "${COUNT:-10}"
      TLSLAB_DELAY: "${DELAY:-1}"
      TLSLAB_SETUP: "[[\"start\", \"/lab/work/patch_select.py\"], [\"start\", \"/lab/work/inject_pyopenssl.py\"]]"

  stage-6-py27:
    <<: *stage
    image: tlslab/stage-6:py2.7
    command: ["python", "/opt/probe/summary.py", "fetch.py"]
    environment:
      TLSLAB_URL: "https://server.tlslab.test:8443"
      TLSLAB_HTTP_URL: "http://server.tlslab.test:8080"
      TLSLAB_CA: "/ca/ca.pem"
      SSL_CERT_FILE: "/opt/env/ssl/cacert.pem"
      no_proxy: "*"
      TLSLAB_COUNT: "${COUNT:-10}"
      TLSLAB_DELAY: "${DELAY:-1}"
      TLSLAB_SETUP: "[[\"start\", \"/lab/work/import_early.py\"]]"

  stage-6-py37:
    <<: *stage
    image: tlslab/stage-6:py3.7
    command: ["python", "/opt/probe/summary.py", "fetch.py"]
    environment:
      TLSLAB_URL: "https://server.tlslab.test:8443"
      TLSLAB_HTTP_URL: "http://server.tlslab.test:8080"
      TLSLAB_CA: "/ca/ca.pem"
      SSL_CERT_FILE: "/opt/env/ssl/cacert.pem"
      no_proxy: "*"
      TLSLAB_COUNT: "${COUNT:-10}"
      TLSLAB_DELAY: "${DELAY:-1}"
      TLSLAB_SETUP: "[[\"start\", \"/lab/work/import_early.py\"]]"

  stage-6-py313:
    <<: *stage
    image: tlslab/stage-6:py3.13
    command: ["python", "/opt/probe/summary.py", "fetch.py"]
    environment:
      TLSLAB_URL: "https://server.tlslab.test:8443"
      TLSLAB_HTTP_URL: "http://server.tlslab.test:8080"
      TLSLAB_CA: "/ca/ca.pem"
      SSL_CERT_FILE: "/opt/env/ssl/cacert.pem"
      no_proxy: "*"
      TLSLAB_COUNT: "${COUNT:-10}"
      TLSLAB_DELAY: "${DELAY:-1}"
      TLSLAB_SETUP: "[[\"start\", \"/lab/work/import_early.py\"]]"

  stage-7-py26:
    <<: *stage
    image: tlslab/stage-7:py2.6
    command: ["python", "/opt/probe/summary.py", "get.py"]
    environment:
      TLSLAB_URL: "https://server.tlslab.test:8443"
      TLSLAB_HTTP_URL: "http://server.tlslab.test:8080"
      TLSLAB_CA: "/ca/ca.pem"
      SSL_CERT_FILE: "/opt/env/ssl/cacert.pem"
      no_proxy: "*"

  stage-8-py313:
    <<: *stage
    image: tlslab/stage-8:py3.13
    command: ["python", "/opt/probe/summary.py", "sessions.py", "get"]
    environment:
      TLSLAB_URL: "https://server.tlslab.test:8443"
      TLSLAB_HTTP_URL: "http://server.tlslab.test:8080"
      TLSLAB_CA: "/ca/ca.pem"
      SSL_CERT_FILE: "/opt/env/ssl/cacert.pem"
      no_proxy: "*"
      TLSLAB_COUNT: "${COUNT:-100}"

  stage-9-py310:
    <<: *stage
    image: tlslab/stage-9:py3.10
    command: ["python", "/opt/probe/summary.py", "clients.py", "new", "online"]
    environment:
      TLSLAB_URL: "https://server.tlslab.test:8443"
      TLSLAB_HTTP_URL: "http://server.tlslab.test:8080"
      TLSLAB_CA: "/ca/ca.pem"
      SSL_CERT_FILE: "/opt/env/ssl/cacert.pem"
      no_proxy: "*"
      TLSLAB_COUNT: "${COUNT:-20}"

  stage-10-py310:
    <<: *stage
    image: tlslab/stage-10:py3.10
    command: ["python", "/opt/probe/summary.py", "verify.py", "threads", "true"]
    environment:
      TLSLAB_URL: "https://server.tlslab.test:8443"
      TLSLAB_HTTP_URL: "http://server.tlslab.test:8080"
      TLSLAB_CA: "/ca/ca.pem"
      SSL_CERT_FILE: "/opt/env/ssl/cacert.pem"
      no_proxy: "*"
      TLSLAB_COUNT: "${COUNT:-30}"

  stage-11-py310:
    <<: *stage
    image: tlslab/stage-11:py3.10
    command: ["python", "/opt/probe/summary.py", "loads.py"]
    environment:
      TLSLAB_URL: "https://server.tlslab.test:8443"
      TLSLAB_HTTP_URL: "http://server.tlslab.test:8080"
      TLSLAB_CA: "/ca/ca.pem"
      SSL_CERT_FILE: "/opt/env/ssl/cacert.pem"
      no_proxy: "*"
      TLSLAB_COUNT: "${COUNT:-20}"

  stage-13-py313:
    <<: *stage
    image: tlslab/stage-13:py3.13
    command: ["python", "/opt/probe/summary.py", "lookups.py", "blocking"]
    environment:
      TLSLAB_URL: "https://server.tlslab.test:8443"
      TLSLAB_HTTP_URL: "http://server.tlslab.test:8080"
      TLSLAB_CA: "/ca/ca.pem"
      SSL_CERT_FILE: "/opt/env/ssl/cacert.pem"
      no_proxy: "*"
      TLSLAB_COUNT: "${COUNT:-5}"
      TLSLAB_DELAY: "${DELAY:-1}"

  stage-14-py313:
    <<: *stage
    image: tlslab/stage-14:py3.13
    command: ["python", "/opt/probe/summary.py", "turns.py", "client-limit"]
    environment:
      TLSLAB_URL: "https://server.tlslab.test:8443"
      TLSLAB_HTTP_URL: "http://server.tlslab.test:8080"
      TLSLAB_CA: "/ca/ca.pem"
      SSL_CERT_FILE: "/opt/env/ssl/cacert.pem"
      no_proxy: "*"
      TLSLAB_COUNT: "${COUNT:-5}"
      TLSLAB_DELAY: "${DELAY:-1}"

  stage-16-py37:
    <<: *stage
    image: tlslab/stage-16:py3.7
    command: ["python", "/opt/probe/summary.py", "fetch.py"]
    environment:
      TLSLAB_URL: "https://server.tlslab.test:8443"
      TLSLAB_HTTP_URL: "http://server.tlslab.test:8080"
      TLSLAB_CA: "/ca/ca.pem"
      SSL_CERT_FILE: "/opt/env/ssl/cacert.pem"
      no_proxy: "*"
      TLSLAB_COUNT: "${COUNT:-4}"
      TLSLAB_DELAY: "${DELAY:-0.2}"
      TLSLAB_SETUP: "[[\"start\", \"/lab/work/use_gevent_openssl.py\"]]"
