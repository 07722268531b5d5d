#!/bin/sh
# Makes the namespace unless it exists. The server takes connections a little before it can answer them.
set -eu

for _ in $(seq 60); do
  temporal operator namespace describe --namespace "$TEMPORAL_NAMESPACE" >/dev/null 2>&1 && exit 0
  temporal operator namespace create --namespace "$TEMPORAL_NAMESPACE" --retention 72h && exit 0
  sleep 2
done
exit 1
