#!/usr/bin/env bash
# Three sites and a coordinator, as separate processes on loopback: from nothing to a tagged
# sentence. It needs secfedner with its `deploy` extra, and nats-server. The notes are synthetic.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
[ -x "$here/../../.venv/bin/secfedner" ] && PATH=$PATH:$here/../../.venv/bin
python=$(dirname "$(command -v secfedner || echo .)")/python
[ -x "$python" ] || python=python3

work=$(mktemp -d)
started=()
clean_up() {
  [ ${#started[@]} -eq 0 ] || kill "${started[@]}" 2>/dev/null || true
  wait
  rm -rf "$work"
}
trap clean_up EXIT
cd "$work"
sites=(north south west)
"$python" "$here/notes.py" . "${sites[@]}"

echo "1. Each site makes its keys, and sends its card to the coordinator."
for site in "${sites[@]}"; do
  secfedner site init "$site" --dir "$site" >/dev/null
done

echo "2. The coordinator proposes a plan, and sends its invitation to every site."
port=$("$python" -c 'import socket; print(socket.create_server(("127.0.0.1", 0)).getsockname()[1])')
# Real sites confirm this digest with each other. They never just take it from the coordinator.
digest=$(secfedner coordinator init ./*/*.card.json --advertise "127.0.0.1:$port" \
  --locale en_US --labels DATE,LOC,ORG,PER --rounds "${ROUNDS:-60}" --pool-scores)

echo "3. The coordinator serves, and each site joins."
secfedner coordinator serve &
started+=($!)
for site in "${sites[@]}"; do
  secfedner site join coordinator/invitation.json --dir "$site" --digest "$digest" --yes \
    --train "$site-train.jsonl" --test "$site-test.jsonl" >"$site.out" 2>"$site.log" &
  started+=($!)
done
for _ in "${started[@]}"; do
  wait -n || [ $? -eq 127 ] || { tail -n 3 ./*.log >&2; exit 1; }
done
started=()
cat north.out

echo "4. Every site has the same model."
echo "Dr. Amara Velkinson saw the patient in Kelmouth on 4 May 2021." |
  secfedner redact south/runs/* -
