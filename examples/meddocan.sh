#!/usr/bin/env bash
# From an annotation tool's export to redacted notes, on the MEDDOCAN corpus.
#
#     examples/meddocan.sh FOLDER OUT [flags for secfedner run]
#
# FOLDER holds train/, dev/ and test/, each with brat's .txt and .ann files. MEDDOCAN is by Marimon
# et al. (2019), under CC BY 4.0, and is not included. Training takes some minutes.
# For notes with other labels, set DIRECT to those of the direct identifiers.
set -euo pipefail
if [ $# -lt 2 ]; then
  echo "Usage: $0 FOLDER OUT [flags for secfedner run]" >&2
  exit 2
fi
data=$1 out=$2 profile=$(dirname "$0")/profiles/meddocan.toml
direct=${DIRECT:-'NOMBRE_*,ID_*,CALLE,CORREO_ELECTRONICO,NUMERO_*'}
shift 2

echo "1. See what the export holds, and whether the test set repeats any of it."
secfedner data check "$data/train" "$data/dev" --test "$data/test"

echo "2. Train at five simulated sites. Real ones would each be a --site."
secfedner run --train "$data/train" "$data/dev" --test "$data/test" --clients 5 --locale es_ES \
  --out "$out/run" --resume "$@"

echo "3. See what redaction would leave, when the model passes over only what it is 99.3% sure of."
secfedner evaluate "$out/run" "$data/test" --profile "$profile" --recall 0.993 \
  --direct "$direct" --misses "$out/misses.jsonl"

echo "4. Redact the notes. The .ann files quote the names, so they are left out."
key_flag=--new-key
if [ -e "$out/redaction.key" ]; then key_flag=--key; fi
secfedner redact "$out/run" "$data/test" --profile "$profile" --recall 0.993 \
  --skip-unreadable "$key_flag" "$out/redaction.key" --preview "$out/preview.html" --out "$out/redacted"
