#!/usr/bin/env bash
# Three sites whose only way out is a web proxy, and a coordinator behind nginx, all on loopback:
#   site -> Squid -> nginx -> nats-server
# Only the proxy knows the coordinator's name. It needs secfedner with its `deploy` extra,
# nats-server, nginx, squid and openssl. The notes are synthetic.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
PATH=$PATH:/usr/sbin
[ -x "$here/../../.venv/bin/secfedner" ] && PATH=$PATH:$here/../../.venv/bin
python=$(dirname "$(command -v secfedner || echo .)")/python
[ -x "$python" ] || python=python3
for program in secfedner nats-server nginx squid openssl; do
  command -v "$program" >/dev/null || { echo "$program is not installed." >&2; exit 2; }
done

work=$(mktemp -d)
servers=()
parties=()
clean_up() {
  kill "${parties[@]}" "${servers[@]}" 2>/dev/null || true
  wait
  rm -rf "$work"
}
trap clean_up EXIT
cd "$work"
export SECFEDNER_LEDGERS=$work/ledgers
sites=(north south west)
"$python" "$here/notes.py" . "${sites[@]}"
read -r web_port nats_port proxy_port < <("$python" -c 'import socket
taken = [socket.create_server(("127.0.0.1", 0)) for _ in range(3)]
print(*(each.getsockname()[1] for each in taken))')

echo "1. The coordinator's nginx. Its certificate stands for one from a public authority."
openssl req -x509 -newkey rsa:2048 -nodes -keyout hub.key -out hub.crt -subj /CN=hub.example.org \
  -addext subjectAltName=DNS:hub.example.org 2>/dev/null
cat >nginx.conf <<END
daemon off;
pid nginx.pid;
events {}
http {
    access_log off;
    server {
        listen 127.0.0.1:$web_port ssl;
        ssl_certificate     hub.crt;
        ssl_certificate_key hub.key;
        location = /secfedner {
            proxy_pass https://127.0.0.1:$nats_port;
            proxy_http_version 1.1;
            proxy_set_header Upgrade \$http_upgrade;
            proxy_set_header Connection "upgrade";
            proxy_read_timeout 1h;
        }
    }
}
END
nginx -p "$work" -c nginx.conf -e stderr 2>nginx.log &
servers+=($!)

echo "2. The hospitals' proxy, which lets out nothing but HTTPS to that name."
echo "127.0.0.1 hub.example.org" >hosts
# If it is started as root, Squid reads that as another user.
chmod 711 . && chmod 644 hosts
cat >squid.conf <<END
http_port 127.0.0.1:$proxy_port
acl hub dstdomain -n hub.example.org
http_access allow CONNECT hub
http_access deny all
hosts_file $work/hosts
dns_nameservers 127.0.0.1
visible_hostname proxy
access_log none
cache_log /dev/null
pid_filename none
pinger_enable off
shutdown_lifetime 0 seconds
END
squid -N -d1 -n "secfedner$$" -f squid.conf 2>squid.log &
servers+=($!)

echo "3. Each site makes its keys. The coordinator proposes a plan, and serves."
for site in "${sites[@]}"; do
  secfedner site init "$site" --dir "$site" >/dev/null
done
# Real sites confirm this digest with each other. They never just take it from the coordinator.
digest=$(secfedner coordinator init ./*/card.json --listen "127.0.0.1:$nats_port" \
  --advertise "wss://hub.example.org:$web_port/secfedner" \
  --locale en_US --labels DATE,LOC,ORG,PER --rounds "${ROUNDS:-60}")
secfedner coordinator serve 2>coordinator.log &
parties+=($!)
until grep -qs Serving coordinator.log; do
  kill -0 "${parties[0]}" || { tail -n 3 ./*.log >&2; exit 1; }
  sleep 0.2
done

echo "4. A site checks its way out."
unset https_proxy no_proxy NO_PROXY
export HTTPS_PROXY=http://127.0.0.1:$proxy_port SSL_CERT_FILE=$work/hub.crt
secfedner site check coordinator/invitation.json --dir north --train north-train.jsonl

echo "5. Each site joins."
for site in "${sites[@]}"; do
  secfedner site join coordinator/invitation.json --dir "$site" --digest "$digest" --yes --json \
    --train "$site-train.jsonl" --test "$site-test.jsonl" >"$site.json" 2>"$site.log" &
  parties+=($!)
done
for _ in "${parties[@]}"; do
  wait -n "${parties[@]}" 2>/dev/null || [ $? -eq 127 ] || { tail -n 3 ./*.log >&2; exit 1; }
done
parties=()

"$python" - "${sites[@]}" <<'END'
import json
import sys

(digest,) = {json.load(open(f"{site}.json"))["model_digest"] for site in sys.argv[1:]}
print(f"6. Every site has the same model: {digest}")
END
