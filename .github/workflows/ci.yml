name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  quick:
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    strategy:
      fail-fast: false
      matrix:
        python: ["3.11", "3.12", "3.13", "3.14"]
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      - run: make quick

  # .ci/run installs the programs that are still missing, then calls `make test` and `make long`.
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 50
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - name: Allow the user namespaces that a local seal needs
        run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - name: Put Compose and actionlint on the PATH
        run: |
          sudo ln -s /usr/libexec/docker/cli-plugins/docker-compose /usr/local/bin/
          go install github.com/rhysd/actionlint/cmd/actionlint@v1.7.12
          go env GOPATH | sed 's,$,/bin,' >> "$GITHUB_PATH"
      - name: Run the tests as root, which debootstrap needs
        run: |
          sudo git config --system safe.directory "$PWD"
          sudo env "PATH=$PATH" .ci/run
