"""`secfedner site join`."""

import json
from argparse import Namespace

from secfedner.cli.common import compute_of, request_of, settings_of, stoppable
from secfedner.deploy.enrolment.site_dir import SiteDir
from secfedner.deploy.joining import JoinRequest
from secfedner.plan.plan import Plan
from secfedner.report.summary import print_summary
from secfedner.runs.result import result_json


def site_join(arguments: Namespace) -> None:

    given, compute = (
        request_of(Plan.draft(**settings_of(arguments)), arguments),
        compute_of(arguments),
    )
    with stoppable():
        request = JoinRequest(SiteDir(arguments.dir), arguments.invitation, given, compute)
        result = request.join(arguments.digest, arguments.yes, arguments.wait)
    if arguments.json:
        print(json.dumps(result_json(result)))
    else:
        print_summary(result)
