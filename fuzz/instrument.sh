#!/bin/sh
# Wraps rustc for howdah's own crates, so that libFuzzer sees which of their branches an input takes.
coverage=-Cllvm-args=-sanitizer-coverage
exec "$@" -Cpasses=sancov-module $coverage-level=4 $coverage-inline-8bit-counters $coverage-pc-table $coverage-trace-compares
