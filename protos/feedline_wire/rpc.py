"""gRPC channels and servers. Calls carry raw bytes, which `codec` and `frames` give meaning."""

import inspect
import os
from collections.abc import Callable
from typing import Any
from urllib.parse import quote, unquote

from feedline_core import __version__
from feedline_core.errors import FeedlineError, SerializationError, ServiceError
from feedline_wire import auth, feedline_pb2, transport
from feedline_wire.limits import MAX_MESSAGE_BYTES
from feedline_wire.secrets_folder import SERVER_NAME
from feedline_wire.transport import check_address as check_address

# gRPC logs to stderr what its errors already say.
os.environ.setdefault("GRPC_VERBOSITY", "NONE")

import grpc

RpcError = grpc.RpcError
Status = grpc.StatusCode

_HEALTH_CHECK = "/grpc.health.v1.Health/Check"
_LASTING = (Status.FAILED_PRECONDITION, Status.INVALID_ARGUMENT, Status.RESOURCE_EXHAUSTED)

# gRPC's own threads answer pings, so a held GIL is not taken for a dead peer.
_OPTIONS = [
    ("grpc.keepalive_time_ms", 4000),
    ("grpc.keepalive_timeout_ms", 8000),
    ("grpc.http2.ping_timeout_ms", 8000),
    ("grpc.http2.max_pings_without_data", 0),
    ("grpc.http2.max_ping_strikes", 0),
    ("grpc.http2.max_frame_size", 4 << 20),
    ("grpc.max_receive_message_length", MAX_MESSAGE_BYTES),
    # This is the time allowed for connecting. A frozen peer's kernel accepts, and says no more.
    ("grpc.min_reconnect_backoff_ms", 3000),
    ("grpc.max_reconnect_backoff_ms", 1000),
    ("grpc.enable_http_proxy", 0),
    ("grpc.enable_retries", 0),
    ("grpc.use_local_subchannel_pool", 1),
    ("grpc.so_reuseport", 0),
]
METHODS = {
    method.name: method
    for service in feedline_pb2.DESCRIPTOR.services_by_name.values()
    for method in service.methods
}


def path_of(method: Any) -> str:
    return f"/{method.containing_service.full_name}/{method.name}"


def shape_of(method: Any) -> str:
    sides = (method.client_streaming, method.server_streaming)
    return "_".join("stream" if streaming else "unary" for streaming in sides)


class Peer:
    """A channel to one server. With `aio`, its calls are those of asyncio.

    An address may come from a handle or from a worker, so this is where an unsafe one is refused.
    """

    def __init__(self, address: str, token: str, *, aio: bool = False) -> None:
        self.address = check_address(address)
        tls, channels = transport.tls_for(address), grpc.aio if aio else grpc
        self._uses_tls = tls is not None
        self.channel: Any
        if tls:
            options = [*_OPTIONS, ("grpc.ssl_target_name_override", SERVER_NAME)]
            credentials = grpc.ssl_channel_credentials(tls.authority)
            self.channel = channels.secure_channel(address, credentials, options)
        else:
            self.channel = channels.insecure_channel(address, _OPTIONS)
        self._metadata = (
            ("authorization", f"Bearer {quote(token)}"),
            ("feedline-version", __version__),
        )

    def call(self, name: str, request: Any, timeout: float | None = None) -> Any:
        method = METHODS[name]
        stub = getattr(self.channel, shape_of(method))(path_of(method))
        return stub(request, metadata=self._metadata, timeout=timeout)

    def refusal(self, error: Any) -> FeedlineError | None:
        """What to raise for a failed call, if trying again cannot help."""
        if error.code() == Status.UNAUTHENTICATED:
            return auth.refusal(self.address)
        if error.code() in _LASTING:
            return ServiceError(f"{self.address} refused the call: {error.details()}")
        if error.code() == Status.UNIMPLEMENTED:
            return ServiceError(f"{self.address} is another kind of server. Check the address.")
        if error.code() == Status.UNAVAILABLE:
            return transport.mismatch(self.address, self._uses_tls, error.details() or "")
        return None


class _Gate(grpc.GenericRpcHandler):
    """The one way to any handler. It checks the token before a request is read."""

    def __init__(
        self, handlers: dict[str, Callable[..., Any]], token: Callable[[], str],
        is_serving: Callable[[], bool],
    ) -> None:  # fmt: skip
        self._token = token
        self._is_serving = is_serving
        self._handlers = {
            path_of(METHODS[name]): _handler(shape_of(METHODS[name]), fn)
            for name, fn in handlers.items()
        }

    def service(self, handler_call_details: Any) -> Any:
        if handler_call_details.method == _HEALTH_CHECK:  # It tells one bit, and reads no request.
            from feedline_wire.health import check_handler

            return check_handler(self._is_serving)
        metadata = dict(handler_call_details.invocation_metadata)
        offered = unquote(metadata.get("authorization", "").removeprefix("Bearer "))
        if not auth.matches(offered, self._token()):
            return _refusing(Status.UNAUTHENTICATED, "The token is missing or wrong.")
        if metadata.get("feedline-version") != __version__:
            why = f"It runs Feedline {__version__}. Install that version on every machine."
            return _refusing(Status.FAILED_PRECONDITION, why)
        return self._handlers.get(handler_call_details.method)


def _handler(shape: str, fn: Callable[..., Any]) -> Any:
    """A malformed message ends its own call, with a status that tells the caller not to retry."""

    async def handle(request: Any, context: Any) -> Any:
        if shape == "stream_stream":
            # If these went with a first write that is cancelled, gRPC could send no status.
            await context.send_initial_metadata(())
        try:
            return await fn(request, context)
        except SerializationError as error:
            await context.abort(Status.INVALID_ARGUMENT, str(error))

    make = getattr(grpc, f"{shape}_rpc_method_handler")
    return make(handle if inspect.iscoroutinefunction(fn) else fn)


def _refusing(status: grpc.StatusCode, why: str) -> Any:
    async def refuse(requests: Any, context: Any) -> None:
        await context.abort(status, why)

    return grpc.stream_stream_rpc_method_handler(refuse)


async def start_server(
    listen: str, handlers: dict[str, Callable[..., Any]], token: Callable[[], str],
    is_serving: Callable[[], bool] = lambda: True,
) -> tuple[Any, str]:  # fmt: skip
    """The running server, and `listen` with the port that it got."""
    tls = transport.tls_for(check_address(listen))
    server = grpc.aio.server(handlers=[_Gate(handlers, token, is_serving)], options=_OPTIONS)
    try:
        if tls:
            credentials = grpc.ssl_server_credentials([(tls.key, tls.certificate)])
            port = server.add_secure_port(listen, credentials)
        else:
            port = server.add_insecure_port(listen)
    except RuntimeError:
        raise ServiceError(
            f"Cannot listen on {listen}: the port is in use, or the host is not this machine. "
            "Choose another with --listen."
        ) from None
    if listen.startswith("unix:"):
        os.chmod(unquote(listen.removeprefix("unix:")), 0o600)
    await server.start()
    return server, listen if transport.is_unix(listen) else f"{listen.rpartition(':')[0]}:{port}"
