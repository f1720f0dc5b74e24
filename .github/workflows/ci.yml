name: CI

on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
      - uses: astral-sh/setup-uv@v6
        with:
          enable-cache: false
      - name: Make room for two torch environments
        run: sudo rm -rf /usr/local/lib/android /usr/share/dotnet
      - name: Let the tests trace the jobs that they start
        run: sudo sysctl kernel.yama.ptrace_scope=0
      - run: .ci/run

  package:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - uses: mamba-org/setup-micromamba@v2
      - run: ./bootstrap
      - run: make -C build -j4 distcheck wheel
      - uses: actions/upload-artifact@v4
        with:
          name: packages
          path: |
            dist/*.whl
            build/*.tar.gz
