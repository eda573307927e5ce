#!/usr/bin/env bash
# What a second year brings, with real processes on loopback: a faulty site, one that leaves, one
# that joins, a revoked certificate, and a restart while a site is away. Then the same plan with no
# such events, to compare. It needs secfedner with its `deploy` extra, and nats-server.
#
#   second_year.sh                                                     on synthetic notes
#   TRAIN=eng.train TEST=eng.testb second_year.sh --labels LOC,MISC,ORG,PER
#
# The flags go to `coordinator init`. COMPARE=0 leaves the undisturbed run out.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
[ -x "$here/../../.venv/bin/secfedner" ] && PATH=$PATH:$here/../../.venv/bin
python=$(dirname "$(command -v secfedner || echo .)")/python
[ -x "$python" ] || python=python3
[ $# -gt 0 ] || set -- --labels DATE,LOC,ORG,PER --rounds 80
flags=("$@")

work=$(mktemp -d)
declare -A running=()
clean_up() {
  [ $? -eq 0 ] || tail -n 3 "$work"/*/*.log >&2
  [ ${#running[@]} -eq 0 ] || kill "${running[@]}" 2>/dev/null || true
  wait
  rm -rf "$work"
}
trap clean_up EXIT

founders=(central east north south west)
everyone=("${founders[@]}" valley)
if [ -n "${TRAIN:-}" ]; then
  secfedner data convert "$TRAIN" --to jsonl --out "$work/train.jsonl" 2>/dev/null
  secfedner data convert "$TEST" --to jsonl --out "$work/test.jsonl" 2>/dev/null
  for n in "${!everyone[@]}"; do
    awk -v n="$n" 'NR % 6 == n' "$work/train.jsonl" >"$work/${everyone[n]}-train.jsonl"
  done
else
  "$python" "$here/notes.py" "$work" "${everyone[@]}"
  cat "$work"/*-test.jsonl >"$work/test.jsonl"
fi

field() { "$python" -c "import json, sys; print(json.load(sys.stdin)$1)"; }
serve() {
  secfedner coordinator serve >>coordinator.log 2>&1 &
  running[coordinator]=$!
}
join() { # SITE [the program]
  local site=$1
  shift
  "${@:-secfedner}" site join coordinator/invitation.json --dir "$site" --digest "$digest" --yes \
    --train "../$site-train.jsonl" >>"$site.log" 2>&1 &
  running[$site]=$!
}
stop() {
  for party; do kill "${running[$party]}"; done
  for party; do
    wait "${running[$party]}" || true
    unset "running[$party]"
  done
}
round() { sed -n 's/^  "round": \([0-9]*\).*/\1/p' coordinator/position.json 2>/dev/null || true; }
after_round() {
  until [ "0$(round)" -ge "$1" ]; do
    kill -0 "${running[@]}"
    sleep 0.2
  done
  [ "$(round)" -lt "$rounds" ] || { echo "The run ended too soon. Raise --rounds." >&2; exit 1; }
}
found() {
  mkdir "$work/$1" && cd "$work/$1"
  export SECFEDNER_LEDGERS=$PWD/ledgers
  for site in "${founders[@]}"; do secfedner site init "$site" --dir "$site" &>/dev/null; done
  port=$("$python" -c 'import socket; print(socket.create_server(("127.0.0.1", 0)).getsockname()[1])')
  echo "silence_seconds = 8" >plan.toml
  # Real sites confirm each digest with each other. They never just take it from the coordinator.
  digest=$(secfedner coordinator init ./*/*.card.json --advertise "127.0.0.1:$port" \
    --plan plan.toml --locale en_US --max-dropouts 1 "${flags[@]}" 2>init.log)
  rounds=$(secfedner coordinator status --json | field '["rounds"]')
  serve
}
finish() { # SITE...
  wait "${running[coordinator]}"
  # It ends without a site that is still away, and serves that one when it is started again.
  serve
  for party in "${!running[@]}"; do wait "${running[$party]}"; done
  running=()
  models=$(for site; do field '["model_digest"]' <"$site/runs/${digest:0:12}/result.json"; done | sort -u)
  [ "$(wc -l <<<"$models")" -eq 1 ]
  f1=$(secfedner evaluate "$1/runs/${digest:0:12}" ../test.jsonl --json 2>/dev/null | field '["f1"] * 100')
  LC_ALL=C printf '   %s end with one model, %s, of F1 %.2f.\n' "$*" "${models:0:12}" "$f1"
}

echo "1. Five sites start."
found eventful
for site in central east south west; do join "$site"; done
join north "$python" "$here/faulty_site.py" $((rounds / 10))

after_round $((rounds / 10 + 2))
echo "2. north has sent garbage for a round. Every site skipped it, and north knows the cause:"
grep -h "was skipped" south.log north.log | sed 's/^/   /'

after_round $((rounds / 5))
echo "3. east leaves for good, after round $(round). The others go on."
stop east
after_round $(($(round) + 3))

secfedner site init valley --dir valley &>/dev/null
digest=$(secfedner coordinator amend --remove east --add valley/valley.card.json 2>amend.log)
echo "4. valley joins, in a successor run. Nobody stops, and each site confirms the new plan."
grep -h "hands the model\|still holds" amend.log | sed 's/^/   /'
remaining=(central north south valley west)
join valley
for site in central north south west; do
  until grep -q "site confirm" "$site.log"; do after_round 0 && sleep 0.2; done
  secfedner site confirm --dir "$site" --digest "$digest" --yes 2>>confirm.log
done

after_round $(($(round) + 3))
echo "5. west's certificate is revoked while it is connected, after round $(round)."
secfedner coordinator revoke west 2>/dev/null
if wait "${running[west]}"; then exit 1; fi
tail -n 1 west.log | sed 's/^/   /'
secfedner site renew --dir west 2>/dev/null
secfedner coordinator renew west/west.card.json 2>/dev/null
join west
until [ "$(grep -c "Connected and up to date" west.log)" -eq 3 ]; do after_round 0 && sleep 0.2; done
echo "   It is back with a new one, after round $(round)."

after_round $(($(round) + 3))
echo "6. south is away, and the coordinator restarts, after round $(round)."
stop south coordinator
serve
after_round $(($(round) + 3))
secfedner coordinator status | sed 's/^/   /'
join south

echo "7. south is back, and the run ends."
finish "${remaining[@]}"
if epsilon=$(grep '^epsilon' coordinator/plan.toml); then
  for site in "${everyone[@]}"; do
    last=$(ls -dt "$site"/runs/*/plan.toml | sed -n 1p)
    total=$({ secfedner audit "$(dirname "$last")" --json || true; } | field '["privacy"]["dataset"]["epsilon"]')
    LC_ALL=C printf "   %s's ledger has a total ε of %.3f, and the plan allows %s.\n" "$site" "$total" "${epsilon#*= }"
    "$python" -c "import sys; sys.exit($total > ${epsilon#*= })"
  done
fi
secfedner site leave --dir east --yes 2>&1 | sed -n '1s/^/   east: /p'
secfedner site record --dir north | sed -n '1s/^/   north'"'"'s record: /p'

if [ "${COMPARE:-1}" != 0 ]; then
  echo "8. The first five sites again, undisturbed."
  found undisturbed
  for site in "${founders[@]}"; do join "$site"; done
  finish "${founders[@]}"
fi
