"""Sends two launches to a collector, with nothing but the generated protocol modules.

Usage: client.py HOST:PORT
"""

import os
import sys
import time

import grpc
from launchtrace.v1 import ingest_pb2 as v1
from launchtrace.v1.ingest_pb2_grpc import IngestServiceStub

batch = v1.Batch(
    process=v1.Process(id=os.urandom(16), service="example", ended=True),
    sequence=1,
    epoch_ns=time.time_ns(),
    kernels=[v1.Kernel(name="scale", api="example")],
    shapes=[v1.Shape(kernel=1, dimensions=1, local=v1.Size(x=64, y=1, z=1), **{"global": v1.Size(x=1024, y=1, z=1)})],
    outcomes=[v1.Outcome(status=v1.STATUS_COMPLETE, timing=v1.TIMING_DEVICE)],
    parameters=[v1.Parameter(position=0, name="factor", kind=v1.ARGUMENT_KIND_SCALAR)],
    arguments=v1.Arguments(parameter=[1, 1], values="2.50.5", value_end=[3, 6]),
    argument_set_ends=[1, 2],
    launches=v1.Launches(
        executions=v1.Executions(id=[1, 2], outcome=[1, 1], started_ns=[100, 900], ended_ns=[600, 1600]),
        shape=[1, 1],
        argument_set=[1, 2],
    ),
)
with grpc.insecure_channel(sys.argv[1]) as channel:
    IngestServiceStub(channel).Send(v1.SendRequest(batch=batch))
