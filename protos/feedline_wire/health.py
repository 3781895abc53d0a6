"""The standard gRPC health check. It is imported at the first probe, so that servers start fast."""

from collections.abc import Callable
from typing import Any

import grpc
from grpc_health.v1.health_pb2 import HealthCheckRequest, HealthCheckResponse
from grpc_health.v1.health_pb2_grpc import HealthStub


def check_handler(is_serving: Callable[[], bool]) -> Any:
    """Probes have no token, so their request is never read: any service name gets one answer."""

    async def check(requests: Any, context: Any) -> Any:
        return HealthCheckResponse(status="SERVING" if is_serving() else "NOT_SERVING")

    serialize = HealthCheckResponse.SerializeToString
    return grpc.stream_unary_rpc_method_handler(check, response_serializer=serialize)


def says_serving(channel: Any, timeout: float) -> bool:
    """Raises `RpcError` if no server answers."""
    reply = HealthStub(channel).Check(HealthCheckRequest(), timeout=timeout)
    return bool(reply.status == HealthCheckResponse.SERVING)
