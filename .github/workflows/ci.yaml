name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    container:
      image: python:3.14-bookworm
      options: --shm-size 2g # for Ray's object store
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - run: git config --global --add safe.directory "$GITHUB_WORKSPACE"
      - run: .ci/run
        env:
          # The outside data sets may not be redistributed, and a container has no mount namespaces.
          OREC_SIM_MAY_SKIP: "1"
