"""`secfedner serve`."""

import signal
from argparse import Namespace

from secfedner.integrations.service import serving
from secfedner.report.terminal import Occasional


def serve(arguments: Namespace) -> None:
    # The server ends its requests on either signal, and then raises it again.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    # The server knows no SIGHUP, and would take an interrupt inside a request for that one's bug.
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
        signal.signal(signal.SIGHUP, lambda *_: signal.raise_signal(signal.SIGTERM))
    serving.serve(
        arguments.model,
        listen=arguments.listen,
        token_file=arguments.token_file,
        tls_certificate=arguments.tls_certificate,
        tls_key=arguments.tls_key,
        no_tls=arguments.no_tls,
        profile=arguments.profile,
        key=arguments.key,
        new_key=arguments.new_key,
        recall=arguments.recall,
        allow_misfit=arguments.allow_misfit,
        vectors=arguments.vectors,
        encoder=arguments.encoder,
        device=arguments.device or "cpu",
        workers=arguments.workers,
        progress=Occasional(),
    )
