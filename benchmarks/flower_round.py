"""One round of Flower's SecAgg+ in this process. secagg.py runs it in Flower's own environment."""

import copy
import json
import logging
import sys
import time

import numpy as np
from flwr.app import ConfigRecord, Context, Message, RecordDict
from flwr.client.mod import secaggplus_mod
from flwr.common import Code, FitRes, Status, ndarrays_to_parameters, parameters_to_ndarrays
from flwr.compat.common import recorddict_compat as compat
from flwr.server.compat.grid_client_proxy import GridClientProxy
from flwr.server.compat.legacy_context import LegacyContext
from flwr.server.workflow import SecAggPlusWorkflow
from flwr.server.workflow.constant import MAIN_CONFIGS_RECORD, MAIN_PARAMS_RECORD, Key
from flwr.supercore.task_identity import TaskIdentity

SITE_SIZE = 540


def payload_bytes(value: object) -> int:
    if isinstance(value, list):
        return sum(map(payload_bytes, value))
    return len(value) if isinstance(value, bytes) else 0


class LocalGrid:
    """Hands each message to its client. Copying stands in for a network, so it is not counted."""

    def __init__(self, updates: dict[int, np.ndarray]) -> None:
        self.updates = updates
        self.contexts = {node: Context(1, node, {}, RecordDict(), {}) for node in updates}
        self.harness_seconds = 0.0
        self.upload_bytes = 0

    def send_and_receive(self, messages: list[Message], timeout: object = None) -> list[Message]:
        replies = []
        for message in messages:
            began = time.process_time()
            message = copy.deepcopy(message)
            self.harness_seconds += time.process_time() - began
            reply = secaggplus_mod(message, self.contexts[message.metadata.dst_node_id], self.fit)
            for record in reply.content.config_records.values():
                self.upload_bytes += sum(map(payload_bytes, record.values()))
            replies.append(reply)
        return replies

    def fit(self, message: Message, context: Context) -> Message:
        began = time.process_time()
        parameters = ndarrays_to_parameters([self.updates[context.node_id]])
        result = FitRes(Status(Code.OK, ""), parameters, SITE_SIZE, {})
        reply = Message(compat.fitres_to_recorddict(result, False), reply_to=message)
        self.harness_seconds += time.process_time() - began
        return reply


def main(sites: int, values: int, threshold: int) -> None:
    logging.getLogger("flwr").setLevel(logging.ERROR)
    TaskIdentity.task_id = TaskIdentity.run_id = TaskIdentity.node_id = 1
    updates = np.random.default_rng(0).normal(0, 0.01, (sites, values)).astype(np.float32)
    grid = LocalGrid(dict(enumerate(updates, start=100)))
    context = LegacyContext(Context(1, 1, {}, RecordDict(), {}))
    for node in grid.updates:
        context.client_manager.register(GridClientProxy(node, grid, 1))
    context.state.config_records[MAIN_CONFIGS_RECORD] = ConfigRecord({Key.CURRENT_ROUND: 1})
    initial = ndarrays_to_parameters([np.zeros(values, np.float32)])
    context.state.array_records[MAIN_PARAMS_RECORD] = compat.parameters_to_arrayrecord(
        initial, True
    )
    workflow = SecAggPlusWorkflow(sites, threshold, max_weight=SITE_SIZE)

    began = time.process_time()
    workflow(grid, context)
    seconds = time.process_time() - began - grid.harness_seconds

    record = context.state.array_records[MAIN_PARAMS_RECORD]
    (mean,) = parameters_to_ndarrays(compat.arrayrecord_to_parameters(record, True))
    if not np.allclose(mean, updates.mean(axis=0), atol=1e-4):
        sys.exit("Flower's round did not give the mean of the updates.")
    print(json.dumps({"seconds": seconds, "bytes_per_value": grid.upload_bytes / sites / values}))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
