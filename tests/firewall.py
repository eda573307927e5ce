"""Hospitals with no way out but a real web proxy, and a coordinator behind a real nginx."""

import ctypes
import os
import shutil
import socket
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

HOST, USER, PASSWORD = "hub.example.org", "ward", "Tr0ub4dor3"
ROOT = Path(__file__).parents[1]


def program(name):
    return shutil.which(name, path=f"{os.environ['PATH']}:/usr/sbin")


def what_is_lacking():
    for name in ("ip", "nginx", "squid", "tinyproxy", "openssl"):
        if not program(name):
            return f"{name} is not installed"
    if b"--with-openssl" not in subprocess.check_output([program("squid"), "-v"]):
        return "this Squid cannot inspect TLS: install squid-openssl"
    if os.geteuid() or subprocess.run(["unshare", "--net", "true"]).returncode:
        return "network namespaces need root"
    return None


def enter(namespace):
    """For this thread, and for the threads and processes that it starts."""
    with Path(f"/run/netns/{namespace}").open() as file:
        if ctypes.CDLL(None).setns(file.fileno(), 0):
            raise OSError("cannot enter the network namespace")


def within(namespace, work):
    with ThreadPoolExecutor(1, initializer=enter, initargs=[namespace]) as thread:
        return thread.submit(work).result()


def gateway(number):
    return f"192.0.2.{4 * number + 1}"


@contextmanager
def namespaces(count):
    """A hub's, and sites' that each have one wire to its `gateway`, and no route."""
    hub, *sites = (f"secfedner-{os.getpid()}-{number}" for number in range(count + 1))
    ip = program("ip")
    script = [f"{ip} netns add {hub}", f"{ip} -n {hub} link set lo up"]
    for n, site in enumerate(sites):
        script += [
            f"{ip} netns add {site}",
            f"{ip} -n {hub} link add wire{n} type veth peer name wire netns {site}",
            f"{ip} -n {hub} address add {gateway(n)}/30 dev wire{n}",
            f"{ip} -n {site} address add 192.0.2.{4 * n + 2}/30 dev wire",
            f"{ip} -n {hub} link set wire{n} up",
            f"{ip} -n {site} link set wire up",
        ]
    try:
        subprocess.run(["sh", "-ec", "\n".join(script)], check=True)
        yield hub, sites
    finally:
        for name in (hub, *sites):
            subprocess.run([ip, "netns", "delete", name])


def certify(folder, name, host=None, authority=None):
    """NAME.crt and NAME.key: an authority's, or with `host` a server's."""
    command = ["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256"]
    command += ["-nodes", "-keyout", f"{name}.key", "-out", f"{name}.crt", "-subj", f"/CN={name}"]
    if host:
        command += ["-CA", f"{authority}.crt", "-CAkey", f"{authority}.key"]
        command += ["-addext", f"subjectAltName=DNS:{host}", "-addext", "basicConstraints=CA:FALSE"]
    subprocess.run(command, cwd=folder, check=True, capture_output=True)
    return folder / f"{name}.crt"


class Daemon:
    """A server in a namespace, which can be stopped and started again."""

    def __init__(self, namespace, port, command, log):
        self._namespace, self._port, self._command, self.log = namespace, port, command, log

    def __enter__(self):
        within(self._namespace, self._start)
        return self

    def __exit__(self, *_):
        self._process.terminate()
        self._process.wait()

    def _start(self):
        with self.log.open("a") as log:
            self._process = subprocess.Popen(self._command, stdout=log, stderr=log)
        deadline = time.monotonic() + 60
        while self._process.poll() is None and time.monotonic() < deadline:
            with suppress(OSError), socket.create_connection(("127.0.0.1", self._port)):
                return
            time.sleep(0.05)
        self._process.kill()
        raise AssertionError(self.log.read_text())


def nginx(namespace, folder, port):
    """With the block that docs/network.md gives."""
    block = (ROOT / "docs/network.md").read_text("utf-8").split("```nginx")[1].split("```")[0]
    block = block.replace("listen 443", f"listen 127.0.0.1:{port}").replace("/etc/ssl", str(folder))
    path = folder / "nginx.conf"
    path.write_text(
        f"daemon off; pid {folder}/nginx.pid; events {{}} http {{ access_log off; {block} }}"
    )
    command = [program("nginx"), "-e", "stderr", "-c", path]
    return Daemon(namespace, port, command, folder / "nginx.log")


def squid(namespace, folder, port):
    """It re-signs TLS with hospital.crt, and itself trusts only public.crt."""
    (folder / "hosts").write_text(f"127.0.0.1 {HOST}\n")
    path = folder / "squid.conf"
    path.write_text(f"""
        http_port {port} ssl-bump tls-cert={folder}/hospital.crt tls-key={folder}/hospital.key
        sslcrtd_program /usr/lib/squid/security_file_certgen
        sslcrtd_children 1
        ssl_bump bump all
        http_upgrade_request_protocols websocket allow all
        tls_outgoing_options cafile={folder}/public.crt
        http_access allow all
        hosts_file {folder}/hosts
        dns_nameservers 127.0.0.1
        visible_hostname proxy
        cache deny all
        access_log none
        cache_log /dev/null
        pid_filename none
        pinger_enable off
        shutdown_lifetime 0 seconds
    """)
    command = [program("squid"), "-N", "-d1", "-n", f"secfedner{os.getpid()}", "-f", path]
    return Daemon(namespace, port, command, folder / "squid.log")


def tinyproxy(namespace, folder, port):
    """It wants a password, and tunnels to port 443 alone."""
    (folder / "hosts").write_text(f"127.0.0.1 {HOST}\n")
    path = folder / "tinyproxy.conf"
    path.write_text(f"Port {port}\nListen 0.0.0.0\nConnectPort 443\nBasicAuth {USER} {PASSWORD}\n")
    # Only this process sees the other hosts file.
    script = f"mount --bind {folder}/hosts /etc/hosts && exec {program('tinyproxy')} -d -c {path}"
    command = ["unshare", "--mount", "sh", "-c", script]
    return Daemon(namespace, port, command, folder / "tinyproxy.log")
