from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Cause(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    ERROR: _ClassVar[Cause]
    CRASH: _ClassVar[Cause]
    UNREACHABLE: _ClassVar[Cause]
    STATE_LOST: _ClassVar[Cause]
ERROR: Cause
CRASH: Cause
UNREACHABLE: Cause
STATE_LOST: Cause

class FromWorkerBatch(_message.Message):
    __slots__ = ("messages",)
    MESSAGES_FIELD_NUMBER: _ClassVar[int]
    messages: _containers.RepeatedCompositeFieldContainer[FromWorker]
    def __init__(self, messages: _Optional[_Iterable[_Union[FromWorker, _Mapping]]] = ...) -> None: ...

class ToWorkerBatch(_message.Message):
    __slots__ = ("messages",)
    MESSAGES_FIELD_NUMBER: _ClassVar[int]
    messages: _containers.RepeatedCompositeFieldContainer[ToWorker]
    def __init__(self, messages: _Optional[_Iterable[_Union[ToWorker, _Mapping]]] = ...) -> None: ...

class FromTrainerBatch(_message.Message):
    __slots__ = ("messages",)
    MESSAGES_FIELD_NUMBER: _ClassVar[int]
    messages: _containers.RepeatedCompositeFieldContainer[FromTrainer]
    def __init__(self, messages: _Optional[_Iterable[_Union[FromTrainer, _Mapping]]] = ...) -> None: ...

class ToTrainerBatch(_message.Message):
    __slots__ = ("messages",)
    MESSAGES_FIELD_NUMBER: _ClassVar[int]
    messages: _containers.RepeatedCompositeFieldContainer[ToTrainer]
    def __init__(self, messages: _Optional[_Iterable[_Union[ToTrainer, _Mapping]]] = ...) -> None: ...

class FromWorker(_message.Message):
    __slots__ = ("hello", "done", "failed", "draining", "stall", "heartbeat", "printed")
    HELLO_FIELD_NUMBER: _ClassVar[int]
    DONE_FIELD_NUMBER: _ClassVar[int]
    FAILED_FIELD_NUMBER: _ClassVar[int]
    DRAINING_FIELD_NUMBER: _ClassVar[int]
    STALL_FIELD_NUMBER: _ClassVar[int]
    HEARTBEAT_FIELD_NUMBER: _ClassVar[int]
    PRINTED_FIELD_NUMBER: _ClassVar[int]
    hello: Hello
    done: Done
    failed: Failed
    draining: Draining
    stall: Stall
    heartbeat: Heartbeat
    printed: Printed
    def __init__(self, hello: _Optional[_Union[Hello, _Mapping]] = ..., done: _Optional[_Union[Done, _Mapping]] = ..., failed: _Optional[_Union[Failed, _Mapping]] = ..., draining: _Optional[_Union[Draining, _Mapping]] = ..., stall: _Optional[_Union[Stall, _Mapping]] = ..., heartbeat: _Optional[_Union[Heartbeat, _Mapping]] = ..., printed: _Optional[_Union[Printed, _Mapping]] = ...) -> None: ...

class ToWorker(_message.Message):
    __slots__ = ("welcome", "task", "free", "drop", "released")
    WELCOME_FIELD_NUMBER: _ClassVar[int]
    TASK_FIELD_NUMBER: _ClassVar[int]
    FREE_FIELD_NUMBER: _ClassVar[int]
    DROP_FIELD_NUMBER: _ClassVar[int]
    RELEASED_FIELD_NUMBER: _ClassVar[int]
    welcome: Worker
    task: Task
    free: Free
    drop: Drop
    released: Released
    def __init__(self, welcome: _Optional[_Union[Worker, _Mapping]] = ..., task: _Optional[_Union[Task, _Mapping]] = ..., free: _Optional[_Union[Free, _Mapping]] = ..., drop: _Optional[_Union[Drop, _Mapping]] = ..., released: _Optional[_Union[Released, _Mapping]] = ...) -> None: ...

class FromTrainer(_message.Message):
    __slots__ = ("hold", "drop", "open", "say", "close", "attach", "register", "lookup")
    HOLD_FIELD_NUMBER: _ClassVar[int]
    DROP_FIELD_NUMBER: _ClassVar[int]
    OPEN_FIELD_NUMBER: _ClassVar[int]
    SAY_FIELD_NUMBER: _ClassVar[int]
    CLOSE_FIELD_NUMBER: _ClassVar[int]
    ATTACH_FIELD_NUMBER: _ClassVar[int]
    REGISTER_FIELD_NUMBER: _ClassVar[int]
    LOOKUP_FIELD_NUMBER: _ClassVar[int]
    hold: Hold
    drop: Drop
    open: Open
    say: Say
    close: Close
    attach: Attach
    register: Register
    lookup: Lookup
    def __init__(self, hold: _Optional[_Union[Hold, _Mapping]] = ..., drop: _Optional[_Union[Drop, _Mapping]] = ..., open: _Optional[_Union[Open, _Mapping]] = ..., say: _Optional[_Union[Say, _Mapping]] = ..., close: _Optional[_Union[Close, _Mapping]] = ..., attach: _Optional[_Union[Attach, _Mapping]] = ..., register: _Optional[_Union[Register, _Mapping]] = ..., lookup: _Optional[_Union[Lookup, _Mapping]] = ...) -> None: ...

class ToTrainer(_message.Message):
    __slots__ = ("roster", "joined", "left", "holding", "tell", "draining", "stall", "printed")
    ROSTER_FIELD_NUMBER: _ClassVar[int]
    JOINED_FIELD_NUMBER: _ClassVar[int]
    LEFT_FIELD_NUMBER: _ClassVar[int]
    HOLDING_FIELD_NUMBER: _ClassVar[int]
    TELL_FIELD_NUMBER: _ClassVar[int]
    DRAINING_FIELD_NUMBER: _ClassVar[int]
    STALL_FIELD_NUMBER: _ClassVar[int]
    PRINTED_FIELD_NUMBER: _ClassVar[int]
    roster: Roster
    joined: Worker
    left: Left
    holding: Holding
    tell: Tell
    draining: Draining
    stall: Stall
    printed: Printed
    def __init__(self, roster: _Optional[_Union[Roster, _Mapping]] = ..., joined: _Optional[_Union[Worker, _Mapping]] = ..., left: _Optional[_Union[Left, _Mapping]] = ..., holding: _Optional[_Union[Holding, _Mapping]] = ..., tell: _Optional[_Union[Tell, _Mapping]] = ..., draining: _Optional[_Union[Draining, _Mapping]] = ..., stall: _Optional[_Union[Stall, _Mapping]] = ..., printed: _Optional[_Union[Printed, _Mapping]] = ...) -> None: ...

class ReadRequest(_message.Message):
    __slots__ = ("greeting", "task", "cancel", "release")
    GREETING_FIELD_NUMBER: _ClassVar[int]
    TASK_FIELD_NUMBER: _ClassVar[int]
    CANCEL_FIELD_NUMBER: _ClassVar[int]
    RELEASE_FIELD_NUMBER: _ClassVar[int]
    greeting: Greeting
    task: Task
    cancel: Cancel
    release: Release
    def __init__(self, greeting: _Optional[_Union[Greeting, _Mapping]] = ..., task: _Optional[_Union[Task, _Mapping]] = ..., cancel: _Optional[_Union[Cancel, _Mapping]] = ..., release: _Optional[_Union[Release, _Mapping]] = ...) -> None: ...

class ReadReply(_message.Message):
    __slots__ = ("welcome", "done", "lent", "failed", "printed")
    WELCOME_FIELD_NUMBER: _ClassVar[int]
    DONE_FIELD_NUMBER: _ClassVar[int]
    LENT_FIELD_NUMBER: _ClassVar[int]
    FAILED_FIELD_NUMBER: _ClassVar[int]
    PRINTED_FIELD_NUMBER: _ClassVar[int]
    welcome: Worker
    done: Done
    lent: Lent
    failed: Failed
    printed: Printed
    def __init__(self, welcome: _Optional[_Union[Worker, _Mapping]] = ..., done: _Optional[_Union[Done, _Mapping]] = ..., lent: _Optional[_Union[Lent, _Mapping]] = ..., failed: _Optional[_Union[Failed, _Mapping]] = ..., printed: _Optional[_Union[Printed, _Mapping]] = ...) -> None: ...

class Graph(_message.Message):
    __slots__ = ("nodes", "blobs", "packages", "python", "directory", "environment", "log_levels", "owner", "trainer_state")
    NODES_FIELD_NUMBER: _ClassVar[int]
    BLOBS_FIELD_NUMBER: _ClassVar[int]
    PACKAGES_FIELD_NUMBER: _ClassVar[int]
    PYTHON_FIELD_NUMBER: _ClassVar[int]
    DIRECTORY_FIELD_NUMBER: _ClassVar[int]
    ENVIRONMENT_FIELD_NUMBER: _ClassVar[int]
    LOG_LEVELS_FIELD_NUMBER: _ClassVar[int]
    OWNER_FIELD_NUMBER: _ClassVar[int]
    TRAINER_STATE_FIELD_NUMBER: _ClassVar[int]
    nodes: _containers.RepeatedCompositeFieldContainer[NodeRecord]
    blobs: _containers.RepeatedCompositeFieldContainer[BlobRecord]
    packages: _containers.RepeatedCompositeFieldContainer[Package]
    python: str
    directory: bytes
    environment: _containers.RepeatedScalarFieldContainer[bytes]
    log_levels: _containers.RepeatedCompositeFieldContainer[LogLevel]
    owner: str
    trainer_state: str
    def __init__(self, nodes: _Optional[_Iterable[_Union[NodeRecord, _Mapping]]] = ..., blobs: _Optional[_Iterable[_Union[BlobRecord, _Mapping]]] = ..., packages: _Optional[_Iterable[_Union[Package, _Mapping]]] = ..., python: _Optional[str] = ..., directory: _Optional[bytes] = ..., environment: _Optional[_Iterable[bytes]] = ..., log_levels: _Optional[_Iterable[_Union[LogLevel, _Mapping]]] = ..., owner: _Optional[str] = ..., trainer_state: _Optional[str] = ...) -> None: ...

class LogLevel(_message.Message):
    __slots__ = ("logger", "level")
    LOGGER_FIELD_NUMBER: _ClassVar[int]
    LEVEL_FIELD_NUMBER: _ClassVar[int]
    logger: str
    level: int
    def __init__(self, logger: _Optional[str] = ..., level: _Optional[int] = ...) -> None: ...

class NodeRecord(_message.Message):
    __slots__ = ("op", "attributes", "inputs", "key")
    OP_FIELD_NUMBER: _ClassVar[int]
    ATTRIBUTES_FIELD_NUMBER: _ClassVar[int]
    INPUTS_FIELD_NUMBER: _ClassVar[int]
    KEY_FIELD_NUMBER: _ClassVar[int]
    op: str
    attributes: bytes
    inputs: _containers.RepeatedScalarFieldContainer[int]
    key: int
    def __init__(self, op: _Optional[str] = ..., attributes: _Optional[bytes] = ..., inputs: _Optional[_Iterable[int]] = ..., key: _Optional[int] = ...) -> None: ...

class BlobRecord(_message.Message):
    __slots__ = ("digest", "size", "data")
    DIGEST_FIELD_NUMBER: _ClassVar[int]
    SIZE_FIELD_NUMBER: _ClassVar[int]
    DATA_FIELD_NUMBER: _ClassVar[int]
    digest: str
    size: int
    data: bytes
    def __init__(self, digest: _Optional[str] = ..., size: _Optional[int] = ..., data: _Optional[bytes] = ...) -> None: ...

class Package(_message.Message):
    __slots__ = ("name", "sources")
    NAME_FIELD_NUMBER: _ClassVar[int]
    SOURCES_FIELD_NUMBER: _ClassVar[int]
    name: str
    sources: str
    def __init__(self, name: _Optional[str] = ..., sources: _Optional[str] = ...) -> None: ...

class Name(_message.Message):
    __slots__ = ("text",)
    TEXT_FIELD_NUMBER: _ClassVar[int]
    text: str
    def __init__(self, text: _Optional[str] = ...) -> None: ...

class Hold(_message.Message):
    __slots__ = ("graph",)
    GRAPH_FIELD_NUMBER: _ClassVar[int]
    graph: bytes
    def __init__(self, graph: _Optional[bytes] = ...) -> None: ...

class Holding(_message.Message):
    __slots__ = ("graph", "missing", "refusal")
    GRAPH_FIELD_NUMBER: _ClassVar[int]
    MISSING_FIELD_NUMBER: _ClassVar[int]
    REFUSAL_FIELD_NUMBER: _ClassVar[int]
    graph: str
    missing: _containers.RepeatedScalarFieldContainer[str]
    refusal: str
    def __init__(self, graph: _Optional[str] = ..., missing: _Optional[_Iterable[str]] = ..., refusal: _Optional[str] = ...) -> None: ...

class Drop(_message.Message):
    __slots__ = ("graph",)
    GRAPH_FIELD_NUMBER: _ClassVar[int]
    graph: str
    def __init__(self, graph: _Optional[str] = ...) -> None: ...

class Hello(_message.Message):
    __slots__ = ("worker", "graphs")
    WORKER_FIELD_NUMBER: _ClassVar[int]
    GRAPHS_FIELD_NUMBER: _ClassVar[int]
    worker: Worker
    graphs: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, worker: _Optional[_Union[Worker, _Mapping]] = ..., graphs: _Optional[_Iterable[str]] = ...) -> None: ...

class Worker(_message.Message):
    __slots__ = ("incarnation", "slots", "memory", "name", "address", "local_address", "python")
    INCARNATION_FIELD_NUMBER: _ClassVar[int]
    SLOTS_FIELD_NUMBER: _ClassVar[int]
    MEMORY_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    ADDRESS_FIELD_NUMBER: _ClassVar[int]
    LOCAL_ADDRESS_FIELD_NUMBER: _ClassVar[int]
    PYTHON_FIELD_NUMBER: _ClassVar[int]
    incarnation: int
    slots: int
    memory: int
    name: str
    address: str
    local_address: str
    python: str
    def __init__(self, incarnation: _Optional[int] = ..., slots: _Optional[int] = ..., memory: _Optional[int] = ..., name: _Optional[str] = ..., address: _Optional[str] = ..., local_address: _Optional[str] = ..., python: _Optional[str] = ...) -> None: ...

class Roster(_message.Message):
    __slots__ = ("workers",)
    WORKERS_FIELD_NUMBER: _ClassVar[int]
    workers: _containers.RepeatedCompositeFieldContainer[Worker]
    def __init__(self, workers: _Optional[_Iterable[_Union[Worker, _Mapping]]] = ...) -> None: ...

class Draining(_message.Message):
    __slots__ = ("worker",)
    WORKER_FIELD_NUMBER: _ClassVar[int]
    worker: int
    def __init__(self, worker: _Optional[int] = ...) -> None: ...

class Released(_message.Message):
    __slots__ = ("worker",)
    WORKER_FIELD_NUMBER: _ClassVar[int]
    worker: int
    def __init__(self, worker: _Optional[int] = ...) -> None: ...

class Stall(_message.Message):
    __slots__ = ("graph", "site", "origin", "seconds", "stacks", "worker")
    GRAPH_FIELD_NUMBER: _ClassVar[int]
    SITE_FIELD_NUMBER: _ClassVar[int]
    ORIGIN_FIELD_NUMBER: _ClassVar[int]
    SECONDS_FIELD_NUMBER: _ClassVar[int]
    STACKS_FIELD_NUMBER: _ClassVar[int]
    WORKER_FIELD_NUMBER: _ClassVar[int]
    graph: str
    site: int
    origin: _containers.RepeatedScalarFieldContainer[int]
    seconds: float
    stacks: str
    worker: str
    def __init__(self, graph: _Optional[str] = ..., site: _Optional[int] = ..., origin: _Optional[_Iterable[int]] = ..., seconds: _Optional[float] = ..., stacks: _Optional[str] = ..., worker: _Optional[str] = ...) -> None: ...

class Printed(_message.Message):
    __slots__ = ("graph", "source", "lines")
    GRAPH_FIELD_NUMBER: _ClassVar[int]
    SOURCE_FIELD_NUMBER: _ClassVar[int]
    LINES_FIELD_NUMBER: _ClassVar[int]
    graph: str
    source: str
    lines: _containers.RepeatedCompositeFieldContainer[Line]
    def __init__(self, graph: _Optional[str] = ..., source: _Optional[str] = ..., lines: _Optional[_Iterable[_Union[Line, _Mapping]]] = ...) -> None: ...

class Line(_message.Message):
    __slots__ = ("text", "level", "logger")
    TEXT_FIELD_NUMBER: _ClassVar[int]
    LEVEL_FIELD_NUMBER: _ClassVar[int]
    LOGGER_FIELD_NUMBER: _ClassVar[int]
    text: str
    level: int
    logger: str
    def __init__(self, text: _Optional[str] = ..., level: _Optional[int] = ..., logger: _Optional[str] = ...) -> None: ...

class Heartbeat(_message.Message):
    __slots__ = ("seconds", "busy_seconds", "memory", "outputs")
    SECONDS_FIELD_NUMBER: _ClassVar[int]
    BUSY_SECONDS_FIELD_NUMBER: _ClassVar[int]
    MEMORY_FIELD_NUMBER: _ClassVar[int]
    OUTPUTS_FIELD_NUMBER: _ClassVar[int]
    seconds: float
    busy_seconds: float
    memory: Memory
    outputs: _containers.RepeatedCompositeFieldContainer[Output]
    def __init__(self, seconds: _Optional[float] = ..., busy_seconds: _Optional[float] = ..., memory: _Optional[_Union[Memory, _Mapping]] = ..., outputs: _Optional[_Iterable[_Union[Output, _Mapping]]] = ...) -> None: ...

class Memory(_message.Message):
    __slots__ = ("process_bytes", "block_bytes", "spilled_bytes")
    PROCESS_BYTES_FIELD_NUMBER: _ClassVar[int]
    BLOCK_BYTES_FIELD_NUMBER: _ClassVar[int]
    SPILLED_BYTES_FIELD_NUMBER: _ClassVar[int]
    process_bytes: int
    block_bytes: int
    spilled_bytes: int
    def __init__(self, process_bytes: _Optional[int] = ..., block_bytes: _Optional[int] = ..., spilled_bytes: _Optional[int] = ...) -> None: ...

class Output(_message.Message):
    __slots__ = ("graph", "tasks", "elements", "nbytes", "seconds")
    GRAPH_FIELD_NUMBER: _ClassVar[int]
    TASKS_FIELD_NUMBER: _ClassVar[int]
    ELEMENTS_FIELD_NUMBER: _ClassVar[int]
    NBYTES_FIELD_NUMBER: _ClassVar[int]
    SECONDS_FIELD_NUMBER: _ClassVar[int]
    graph: str
    tasks: int
    elements: int
    nbytes: int
    seconds: float
    def __init__(self, graph: _Optional[str] = ..., tasks: _Optional[int] = ..., elements: _Optional[int] = ..., nbytes: _Optional[int] = ..., seconds: _Optional[float] = ...) -> None: ...

class ClusterStatus(_message.Message):
    __slots__ = ("version", "incarnation", "uptime_seconds", "trainers", "workers_wanted", "workers", "jobs")
    VERSION_FIELD_NUMBER: _ClassVar[int]
    INCARNATION_FIELD_NUMBER: _ClassVar[int]
    UPTIME_SECONDS_FIELD_NUMBER: _ClassVar[int]
    TRAINERS_FIELD_NUMBER: _ClassVar[int]
    WORKERS_WANTED_FIELD_NUMBER: _ClassVar[int]
    WORKERS_FIELD_NUMBER: _ClassVar[int]
    JOBS_FIELD_NUMBER: _ClassVar[int]
    version: str
    incarnation: int
    uptime_seconds: float
    trainers: int
    workers_wanted: int
    workers: _containers.RepeatedCompositeFieldContainer[WorkerStatus]
    jobs: _containers.RepeatedCompositeFieldContainer[JobStatus]
    def __init__(self, version: _Optional[str] = ..., incarnation: _Optional[int] = ..., uptime_seconds: _Optional[float] = ..., trainers: _Optional[int] = ..., workers_wanted: _Optional[int] = ..., workers: _Optional[_Iterable[_Union[WorkerStatus, _Mapping]]] = ..., jobs: _Optional[_Iterable[_Union[JobStatus, _Mapping]]] = ...) -> None: ...

class WorkerStatus(_message.Message):
    __slots__ = ("name", "address", "incarnation", "draining", "executors", "busy_executors", "elements_per_second", "bytes_per_second", "process_bytes", "block_bytes", "budget_bytes", "spilled_bytes")
    NAME_FIELD_NUMBER: _ClassVar[int]
    ADDRESS_FIELD_NUMBER: _ClassVar[int]
    INCARNATION_FIELD_NUMBER: _ClassVar[int]
    DRAINING_FIELD_NUMBER: _ClassVar[int]
    EXECUTORS_FIELD_NUMBER: _ClassVar[int]
    BUSY_EXECUTORS_FIELD_NUMBER: _ClassVar[int]
    ELEMENTS_PER_SECOND_FIELD_NUMBER: _ClassVar[int]
    BYTES_PER_SECOND_FIELD_NUMBER: _ClassVar[int]
    PROCESS_BYTES_FIELD_NUMBER: _ClassVar[int]
    BLOCK_BYTES_FIELD_NUMBER: _ClassVar[int]
    BUDGET_BYTES_FIELD_NUMBER: _ClassVar[int]
    SPILLED_BYTES_FIELD_NUMBER: _ClassVar[int]
    name: str
    address: str
    incarnation: int
    draining: bool
    executors: int
    busy_executors: float
    elements_per_second: float
    bytes_per_second: float
    process_bytes: int
    block_bytes: int
    budget_bytes: int
    spilled_bytes: int
    def __init__(self, name: _Optional[str] = ..., address: _Optional[str] = ..., incarnation: _Optional[int] = ..., draining: _Optional[bool] = ..., executors: _Optional[int] = ..., busy_executors: _Optional[float] = ..., elements_per_second: _Optional[float] = ..., bytes_per_second: _Optional[float] = ..., process_bytes: _Optional[int] = ..., block_bytes: _Optional[int] = ..., budget_bytes: _Optional[int] = ..., spilled_bytes: _Optional[int] = ...) -> None: ...

class JobStatus(_message.Message):
    __slots__ = ("name", "epoch", "readers", "ranks", "busy_executors", "elements_per_second", "bytes_per_second")
    NAME_FIELD_NUMBER: _ClassVar[int]
    EPOCH_FIELD_NUMBER: _ClassVar[int]
    READERS_FIELD_NUMBER: _ClassVar[int]
    RANKS_FIELD_NUMBER: _ClassVar[int]
    BUSY_EXECUTORS_FIELD_NUMBER: _ClassVar[int]
    ELEMENTS_PER_SECOND_FIELD_NUMBER: _ClassVar[int]
    BYTES_PER_SECOND_FIELD_NUMBER: _ClassVar[int]
    name: str
    epoch: int
    readers: int
    ranks: int
    busy_executors: float
    elements_per_second: float
    bytes_per_second: float
    def __init__(self, name: _Optional[str] = ..., epoch: _Optional[int] = ..., readers: _Optional[int] = ..., ranks: _Optional[int] = ..., busy_executors: _Optional[float] = ..., elements_per_second: _Optional[float] = ..., bytes_per_second: _Optional[float] = ...) -> None: ...

class Left(_message.Message):
    __slots__ = ("worker",)
    WORKER_FIELD_NUMBER: _ClassVar[int]
    worker: int
    def __init__(self, worker: _Optional[int] = ...) -> None: ...

class Open(_message.Message):
    __slots__ = ("reader", "graph", "pass_id", "start", "member", "epoch")
    READER_FIELD_NUMBER: _ClassVar[int]
    GRAPH_FIELD_NUMBER: _ClassVar[int]
    PASS_ID_FIELD_NUMBER: _ClassVar[int]
    START_FIELD_NUMBER: _ClassVar[int]
    MEMBER_FIELD_NUMBER: _ClassVar[int]
    EPOCH_FIELD_NUMBER: _ClassVar[int]
    reader: int
    graph: str
    pass_id: int
    start: Start
    member: Member
    epoch: int
    def __init__(self, reader: _Optional[int] = ..., graph: _Optional[str] = ..., pass_id: _Optional[int] = ..., start: _Optional[_Union[Start, _Mapping]] = ..., member: _Optional[_Union[Member, _Mapping]] = ..., epoch: _Optional[int] = ...) -> None: ...

class Start(_message.Message):
    __slots__ = ("position", "anchored", "anchors", "checks")
    POSITION_FIELD_NUMBER: _ClassVar[int]
    ANCHORED_FIELD_NUMBER: _ClassVar[int]
    ANCHORS_FIELD_NUMBER: _ClassVar[int]
    CHECKS_FIELD_NUMBER: _ClassVar[int]
    position: int
    anchored: int
    anchors: _containers.RepeatedCompositeFieldContainer[Ints]
    checks: _containers.RepeatedCompositeFieldContainer[Mark]
    def __init__(self, position: _Optional[int] = ..., anchored: _Optional[int] = ..., anchors: _Optional[_Iterable[_Union[Ints, _Mapping]]] = ..., checks: _Optional[_Iterable[_Union[Mark, _Mapping]]] = ...) -> None: ...

class Member(_message.Message):
    __slots__ = ("job", "pipeline", "code", "rank", "ranks", "epoch", "first_epoch", "partings", "functions")
    JOB_FIELD_NUMBER: _ClassVar[int]
    PIPELINE_FIELD_NUMBER: _ClassVar[int]
    CODE_FIELD_NUMBER: _ClassVar[int]
    RANK_FIELD_NUMBER: _ClassVar[int]
    RANKS_FIELD_NUMBER: _ClassVar[int]
    EPOCH_FIELD_NUMBER: _ClassVar[int]
    FIRST_EPOCH_FIELD_NUMBER: _ClassVar[int]
    PARTINGS_FIELD_NUMBER: _ClassVar[int]
    FUNCTIONS_FIELD_NUMBER: _ClassVar[int]
    job: str
    pipeline: str
    code: str
    rank: int
    ranks: int
    epoch: int
    first_epoch: int
    partings: _containers.RepeatedCompositeFieldContainer[Parting]
    functions: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, job: _Optional[str] = ..., pipeline: _Optional[str] = ..., code: _Optional[str] = ..., rank: _Optional[int] = ..., ranks: _Optional[int] = ..., epoch: _Optional[int] = ..., first_epoch: _Optional[int] = ..., partings: _Optional[_Iterable[_Union[Parting, _Mapping]]] = ..., functions: _Optional[_Iterable[str]] = ...) -> None: ...

class Parting(_message.Message):
    __slots__ = ("epoch", "position")
    EPOCH_FIELD_NUMBER: _ClassVar[int]
    POSITION_FIELD_NUMBER: _ClassVar[int]
    epoch: int
    position: int
    def __init__(self, epoch: _Optional[int] = ..., position: _Optional[int] = ...) -> None: ...

class Admitted(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class Stop(_message.Message):
    __slots__ = ("at",)
    AT_FIELD_NUMBER: _ClassVar[int]
    at: Ended
    def __init__(self, at: _Optional[_Union[Ended, _Mapping]] = ...) -> None: ...

class Evicted(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class Close(_message.Message):
    __slots__ = ("reader",)
    READER_FIELD_NUMBER: _ClassVar[int]
    reader: int
    def __init__(self, reader: _Optional[int] = ...) -> None: ...

class Say(_message.Message):
    __slots__ = ("reader", "message")
    READER_FIELD_NUMBER: _ClassVar[int]
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    reader: int
    message: Question
    def __init__(self, reader: _Optional[int] = ..., message: _Optional[_Union[Question, _Mapping]] = ...) -> None: ...

class Question(_message.Message):
    __slots__ = ("ask", "relocate", "claim", "fetched", "point")
    ASK_FIELD_NUMBER: _ClassVar[int]
    RELOCATE_FIELD_NUMBER: _ClassVar[int]
    CLAIM_FIELD_NUMBER: _ClassVar[int]
    FETCHED_FIELD_NUMBER: _ClassVar[int]
    POINT_FIELD_NUMBER: _ClassVar[int]
    ask: Ask
    relocate: Relocate
    claim: Claim
    fetched: Fetched
    point: Point
    def __init__(self, ask: _Optional[_Union[Ask, _Mapping]] = ..., relocate: _Optional[_Union[Relocate, _Mapping]] = ..., claim: _Optional[_Union[Claim, _Mapping]] = ..., fetched: _Optional[_Union[Fetched, _Mapping]] = ..., point: _Optional[_Union[Point, _Mapping]] = ...) -> None: ...

class Attach(_message.Message):
    __slots__ = ("reader", "cursor", "holder", "creates", "returns", "spec")
    READER_FIELD_NUMBER: _ClassVar[int]
    CURSOR_FIELD_NUMBER: _ClassVar[int]
    HOLDER_FIELD_NUMBER: _ClassVar[int]
    CREATES_FIELD_NUMBER: _ClassVar[int]
    RETURNS_FIELD_NUMBER: _ClassVar[int]
    SPEC_FIELD_NUMBER: _ClassVar[int]
    reader: int
    cursor: str
    holder: int
    creates: bool
    returns: bool
    spec: bytes
    def __init__(self, reader: _Optional[int] = ..., cursor: _Optional[str] = ..., holder: _Optional[int] = ..., creates: _Optional[bool] = ..., returns: _Optional[bool] = ..., spec: _Optional[bytes] = ...) -> None: ...

class Point(_message.Message):
    __slots__ = ("number", "graph", "epoch", "start", "spec", "incarnation")
    NUMBER_FIELD_NUMBER: _ClassVar[int]
    GRAPH_FIELD_NUMBER: _ClassVar[int]
    EPOCH_FIELD_NUMBER: _ClassVar[int]
    START_FIELD_NUMBER: _ClassVar[int]
    SPEC_FIELD_NUMBER: _ClassVar[int]
    INCARNATION_FIELD_NUMBER: _ClassVar[int]
    number: int
    graph: str
    epoch: int
    start: Start
    spec: bytes
    incarnation: int
    def __init__(self, number: _Optional[int] = ..., graph: _Optional[str] = ..., epoch: _Optional[int] = ..., start: _Optional[_Union[Start, _Mapping]] = ..., spec: _Optional[bytes] = ..., incarnation: _Optional[int] = ...) -> None: ...

class Attached(_message.Message):
    __slots__ = ("incarnation", "epoch", "position", "spec", "number")
    INCARNATION_FIELD_NUMBER: _ClassVar[int]
    EPOCH_FIELD_NUMBER: _ClassVar[int]
    POSITION_FIELD_NUMBER: _ClassVar[int]
    SPEC_FIELD_NUMBER: _ClassVar[int]
    NUMBER_FIELD_NUMBER: _ClassVar[int]
    incarnation: int
    epoch: int
    position: int
    spec: bytes
    number: int
    def __init__(self, incarnation: _Optional[int] = ..., epoch: _Optional[int] = ..., position: _Optional[int] = ..., spec: _Optional[bytes] = ..., number: _Optional[int] = ...) -> None: ...

class Claim(_message.Message):
    __slots__ = ("holder", "number", "incarnation", "cached", "peek")
    HOLDER_FIELD_NUMBER: _ClassVar[int]
    NUMBER_FIELD_NUMBER: _ClassVar[int]
    INCARNATION_FIELD_NUMBER: _ClassVar[int]
    CACHED_FIELD_NUMBER: _ClassVar[int]
    PEEK_FIELD_NUMBER: _ClassVar[int]
    holder: int
    number: int
    incarnation: int
    cached: int
    peek: bool
    def __init__(self, holder: _Optional[int] = ..., number: _Optional[int] = ..., incarnation: _Optional[int] = ..., cached: _Optional[int] = ..., peek: _Optional[bool] = ...) -> None: ...

class Fetched(_message.Message):
    __slots__ = ("holder", "leaves")
    HOLDER_FIELD_NUMBER: _ClassVar[int]
    LEAVES_FIELD_NUMBER: _ClassVar[int]
    holder: int
    leaves: bool
    def __init__(self, holder: _Optional[int] = ..., leaves: _Optional[bool] = ...) -> None: ...

class Granted(_message.Message):
    __slots__ = ("holder", "number", "incarnation", "position", "located", "ended", "graph", "pass_id")
    HOLDER_FIELD_NUMBER: _ClassVar[int]
    NUMBER_FIELD_NUMBER: _ClassVar[int]
    INCARNATION_FIELD_NUMBER: _ClassVar[int]
    POSITION_FIELD_NUMBER: _ClassVar[int]
    LOCATED_FIELD_NUMBER: _ClassVar[int]
    ENDED_FIELD_NUMBER: _ClassVar[int]
    GRAPH_FIELD_NUMBER: _ClassVar[int]
    PASS_ID_FIELD_NUMBER: _ClassVar[int]
    holder: int
    number: int
    incarnation: int
    position: int
    located: Located
    ended: Ended
    graph: str
    pass_id: int
    def __init__(self, holder: _Optional[int] = ..., number: _Optional[int] = ..., incarnation: _Optional[int] = ..., position: _Optional[int] = ..., located: _Optional[_Union[Located, _Mapping]] = ..., ended: _Optional[_Union[Ended, _Mapping]] = ..., graph: _Optional[str] = ..., pass_id: _Optional[int] = ...) -> None: ...

class Register(_message.Message):
    __slots__ = ("reader", "id", "graph", "about")
    READER_FIELD_NUMBER: _ClassVar[int]
    ID_FIELD_NUMBER: _ClassVar[int]
    GRAPH_FIELD_NUMBER: _ClassVar[int]
    ABOUT_FIELD_NUMBER: _ClassVar[int]
    reader: int
    id: str
    graph: str
    about: bytes
    def __init__(self, reader: _Optional[int] = ..., id: _Optional[str] = ..., graph: _Optional[str] = ..., about: _Optional[bytes] = ...) -> None: ...

class Lookup(_message.Message):
    __slots__ = ("reader", "id", "removes")
    READER_FIELD_NUMBER: _ClassVar[int]
    ID_FIELD_NUMBER: _ClassVar[int]
    REMOVES_FIELD_NUMBER: _ClassVar[int]
    reader: int
    id: str
    removes: bool
    def __init__(self, reader: _Optional[int] = ..., id: _Optional[str] = ..., removes: _Optional[bool] = ...) -> None: ...

class Found(_message.Message):
    __slots__ = ("hold", "about")
    HOLD_FIELD_NUMBER: _ClassVar[int]
    ABOUT_FIELD_NUMBER: _ClassVar[int]
    hold: Hold
    about: bytes
    def __init__(self, hold: _Optional[_Union[Hold, _Mapping]] = ..., about: _Optional[bytes] = ...) -> None: ...

class Ask(_message.Message):
    __slots__ = ("blocks", "size", "floor")
    BLOCKS_FIELD_NUMBER: _ClassVar[int]
    SIZE_FIELD_NUMBER: _ClassVar[int]
    FLOOR_FIELD_NUMBER: _ClassVar[int]
    blocks: int
    size: int
    floor: int
    def __init__(self, blocks: _Optional[int] = ..., size: _Optional[int] = ..., floor: _Optional[int] = ...) -> None: ...

class Relocate(_message.Message):
    __slots__ = ("start", "stop")
    START_FIELD_NUMBER: _ClassVar[int]
    STOP_FIELD_NUMBER: _ClassVar[int]
    start: int
    stop: int
    def __init__(self, start: _Optional[int] = ..., stop: _Optional[int] = ...) -> None: ...

class Tell(_message.Message):
    __slots__ = ("reader", "message")
    READER_FIELD_NUMBER: _ClassVar[int]
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    reader: int
    message: Answer
    def __init__(self, reader: _Optional[int] = ..., message: _Optional[_Union[Answer, _Mapping]] = ...) -> None: ...

class Answer(_message.Message):
    __slots__ = ("located", "ended", "admitted", "evicted", "attached", "granted", "found", "refusal", "stop")
    LOCATED_FIELD_NUMBER: _ClassVar[int]
    ENDED_FIELD_NUMBER: _ClassVar[int]
    ADMITTED_FIELD_NUMBER: _ClassVar[int]
    EVICTED_FIELD_NUMBER: _ClassVar[int]
    ATTACHED_FIELD_NUMBER: _ClassVar[int]
    GRANTED_FIELD_NUMBER: _ClassVar[int]
    FOUND_FIELD_NUMBER: _ClassVar[int]
    REFUSAL_FIELD_NUMBER: _ClassVar[int]
    STOP_FIELD_NUMBER: _ClassVar[int]
    located: Located
    ended: Ended
    admitted: Admitted
    evicted: Evicted
    attached: Attached
    granted: Granted
    found: Found
    refusal: Failure
    stop: Stop
    def __init__(self, located: _Optional[_Union[Located, _Mapping]] = ..., ended: _Optional[_Union[Ended, _Mapping]] = ..., admitted: _Optional[_Union[Admitted, _Mapping]] = ..., evicted: _Optional[_Union[Evicted, _Mapping]] = ..., attached: _Optional[_Union[Attached, _Mapping]] = ..., granted: _Optional[_Union[Granted, _Mapping]] = ..., found: _Optional[_Union[Found, _Mapping]] = ..., refusal: _Optional[_Union[Failure, _Mapping]] = ..., stop: _Optional[_Union[Stop, _Mapping]] = ...) -> None: ...

class Located(_message.Message):
    __slots__ = ("start", "stop", "inputs", "notes", "trail")
    START_FIELD_NUMBER: _ClassVar[int]
    STOP_FIELD_NUMBER: _ClassVar[int]
    INPUTS_FIELD_NUMBER: _ClassVar[int]
    NOTES_FIELD_NUMBER: _ClassVar[int]
    TRAIL_FIELD_NUMBER: _ClassVar[int]
    start: int
    stop: int
    inputs: Inputs
    notes: Notes
    trail: _containers.RepeatedCompositeFieldContainer[Mark]
    def __init__(self, start: _Optional[int] = ..., stop: _Optional[int] = ..., inputs: _Optional[_Union[Inputs, _Mapping]] = ..., notes: _Optional[_Union[Notes, _Mapping]] = ..., trail: _Optional[_Iterable[_Union[Mark, _Mapping]]] = ...) -> None: ...

class Mark(_message.Message):
    __slots__ = ("site", "pass_id", "low", "high", "parts", "check")
    SITE_FIELD_NUMBER: _ClassVar[int]
    PASS_ID_FIELD_NUMBER: _ClassVar[int]
    LOW_FIELD_NUMBER: _ClassVar[int]
    HIGH_FIELD_NUMBER: _ClassVar[int]
    PARTS_FIELD_NUMBER: _ClassVar[int]
    CHECK_FIELD_NUMBER: _ClassVar[int]
    site: int
    pass_id: int
    low: int
    high: int
    parts: _containers.RepeatedCompositeFieldContainer[Ints]
    check: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, site: _Optional[int] = ..., pass_id: _Optional[int] = ..., low: _Optional[int] = ..., high: _Optional[int] = ..., parts: _Optional[_Iterable[_Union[Ints, _Mapping]]] = ..., check: _Optional[_Iterable[int]] = ...) -> None: ...

class Ended(_message.Message):
    __slots__ = ("position", "failure", "notes")
    POSITION_FIELD_NUMBER: _ClassVar[int]
    FAILURE_FIELD_NUMBER: _ClassVar[int]
    NOTES_FIELD_NUMBER: _ClassVar[int]
    position: int
    failure: Failure
    notes: Notes
    def __init__(self, position: _Optional[int] = ..., failure: _Optional[_Union[Failure, _Mapping]] = ..., notes: _Optional[_Union[Notes, _Mapping]] = ...) -> None: ...

class Task(_message.Message):
    __slots__ = ("id", "graph", "pass_id", "start", "stop", "inputs", "site", "ledger", "lane", "input", "offset", "limit", "recorded", "alone", "origins", "stretch")
    ID_FIELD_NUMBER: _ClassVar[int]
    GRAPH_FIELD_NUMBER: _ClassVar[int]
    PASS_ID_FIELD_NUMBER: _ClassVar[int]
    START_FIELD_NUMBER: _ClassVar[int]
    STOP_FIELD_NUMBER: _ClassVar[int]
    INPUTS_FIELD_NUMBER: _ClassVar[int]
    SITE_FIELD_NUMBER: _ClassVar[int]
    LEDGER_FIELD_NUMBER: _ClassVar[int]
    LANE_FIELD_NUMBER: _ClassVar[int]
    INPUT_FIELD_NUMBER: _ClassVar[int]
    OFFSET_FIELD_NUMBER: _ClassVar[int]
    LIMIT_FIELD_NUMBER: _ClassVar[int]
    RECORDED_FIELD_NUMBER: _ClassVar[int]
    ALONE_FIELD_NUMBER: _ClassVar[int]
    ORIGINS_FIELD_NUMBER: _ClassVar[int]
    STRETCH_FIELD_NUMBER: _ClassVar[int]
    id: int
    graph: str
    pass_id: int
    start: int
    stop: int
    inputs: Inputs
    site: int
    ledger: int
    lane: int
    input: int
    offset: int
    limit: int
    recorded: Ints
    alone: bool
    origins: bool
    stretch: float
    def __init__(self, id: _Optional[int] = ..., graph: _Optional[str] = ..., pass_id: _Optional[int] = ..., start: _Optional[int] = ..., stop: _Optional[int] = ..., inputs: _Optional[_Union[Inputs, _Mapping]] = ..., site: _Optional[int] = ..., ledger: _Optional[int] = ..., lane: _Optional[int] = ..., input: _Optional[int] = ..., offset: _Optional[int] = ..., limit: _Optional[int] = ..., recorded: _Optional[_Union[Ints, _Mapping]] = ..., alone: _Optional[bool] = ..., origins: _Optional[bool] = ..., stretch: _Optional[float] = ...) -> None: ...

class Inputs(_message.Message):
    __slots__ = ("answers", "supplies", "holders")
    ANSWERS_FIELD_NUMBER: _ClassVar[int]
    SUPPLIES_FIELD_NUMBER: _ClassVar[int]
    HOLDERS_FIELD_NUMBER: _ClassVar[int]
    answers: _containers.RepeatedScalarFieldContainer[int]
    supplies: _containers.RepeatedCompositeFieldContainer[Supply]
    holders: _containers.RepeatedCompositeFieldContainer[Holder]
    def __init__(self, answers: _Optional[_Iterable[int]] = ..., supplies: _Optional[_Iterable[_Union[Supply, _Mapping]]] = ..., holders: _Optional[_Iterable[_Union[Holder, _Mapping]]] = ...) -> None: ...

class Supply(_message.Message):
    __slots__ = ("chunks", "rows", "counts")
    CHUNKS_FIELD_NUMBER: _ClassVar[int]
    ROWS_FIELD_NUMBER: _ClassVar[int]
    COUNTS_FIELD_NUMBER: _ClassVar[int]
    chunks: Ints
    rows: Ints
    counts: Ints
    def __init__(self, chunks: _Optional[_Union[Ints, _Mapping]] = ..., rows: _Optional[_Union[Ints, _Mapping]] = ..., counts: _Optional[_Union[Ints, _Mapping]] = ...) -> None: ...

class Ints(_message.Message):
    __slots__ = ("int64_little_endian",)
    INT64_LITTLE_ENDIAN_FIELD_NUMBER: _ClassVar[int]
    int64_little_endian: bytes
    def __init__(self, int64_little_endian: _Optional[bytes] = ...) -> None: ...

class Holder(_message.Message):
    __slots__ = ("worker", "chunks")
    WORKER_FIELD_NUMBER: _ClassVar[int]
    CHUNKS_FIELD_NUMBER: _ClassVar[int]
    worker: Worker
    chunks: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, worker: _Optional[_Union[Worker, _Mapping]] = ..., chunks: _Optional[_Iterable[int]] = ...) -> None: ...

class Done(_message.Message):
    __slots__ = ("task", "rows", "nbytes", "seconds", "notes", "parked", "lane", "counts", "consumed", "wants", "row_hashes", "held", "waited")
    TASK_FIELD_NUMBER: _ClassVar[int]
    ROWS_FIELD_NUMBER: _ClassVar[int]
    NBYTES_FIELD_NUMBER: _ClassVar[int]
    SECONDS_FIELD_NUMBER: _ClassVar[int]
    NOTES_FIELD_NUMBER: _ClassVar[int]
    PARKED_FIELD_NUMBER: _ClassVar[int]
    LANE_FIELD_NUMBER: _ClassVar[int]
    COUNTS_FIELD_NUMBER: _ClassVar[int]
    CONSUMED_FIELD_NUMBER: _ClassVar[int]
    WANTS_FIELD_NUMBER: _ClassVar[int]
    ROW_HASHES_FIELD_NUMBER: _ClassVar[int]
    HELD_FIELD_NUMBER: _ClassVar[int]
    WAITED_FIELD_NUMBER: _ClassVar[int]
    task: int
    rows: int
    nbytes: int
    seconds: float
    notes: Notes
    parked: bool
    lane: int
    counts: Ints
    consumed: int
    wants: int
    row_hashes: Ints
    held: float
    waited: float
    def __init__(self, task: _Optional[int] = ..., rows: _Optional[int] = ..., nbytes: _Optional[int] = ..., seconds: _Optional[float] = ..., notes: _Optional[_Union[Notes, _Mapping]] = ..., parked: _Optional[bool] = ..., lane: _Optional[int] = ..., counts: _Optional[_Union[Ints, _Mapping]] = ..., consumed: _Optional[int] = ..., wants: _Optional[int] = ..., row_hashes: _Optional[_Union[Ints, _Mapping]] = ..., held: _Optional[float] = ..., waited: _Optional[float] = ...) -> None: ...

class Notes(_message.Message):
    __slots__ = ("warnings", "tallies", "costs")
    WARNINGS_FIELD_NUMBER: _ClassVar[int]
    TALLIES_FIELD_NUMBER: _ClassVar[int]
    COSTS_FIELD_NUMBER: _ClassVar[int]
    warnings: _containers.RepeatedScalarFieldContainer[str]
    tallies: _containers.RepeatedCompositeFieldContainer[Tally]
    costs: _containers.RepeatedCompositeFieldContainer[Cost]
    def __init__(self, warnings: _Optional[_Iterable[str]] = ..., tallies: _Optional[_Iterable[_Union[Tally, _Mapping]]] = ..., costs: _Optional[_Iterable[_Union[Cost, _Mapping]]] = ...) -> None: ...

class Cost(_message.Message):
    __slots__ = ("site", "rows", "nbytes", "seconds")
    SITE_FIELD_NUMBER: _ClassVar[int]
    ROWS_FIELD_NUMBER: _ClassVar[int]
    NBYTES_FIELD_NUMBER: _ClassVar[int]
    SECONDS_FIELD_NUMBER: _ClassVar[int]
    site: int
    rows: int
    nbytes: int
    seconds: float
    def __init__(self, site: _Optional[int] = ..., rows: _Optional[int] = ..., nbytes: _Optional[int] = ..., seconds: _Optional[float] = ...) -> None: ...

class Tally(_message.Message):
    __slots__ = ("name", "count", "total")
    NAME_FIELD_NUMBER: _ClassVar[int]
    COUNT_FIELD_NUMBER: _ClassVar[int]
    TOTAL_FIELD_NUMBER: _ClassVar[int]
    name: str
    count: int
    total: float
    def __init__(self, name: _Optional[str] = ..., count: _Optional[int] = ..., total: _Optional[float] = ...) -> None: ...

class Failed(_message.Message):
    __slots__ = ("task", "cause", "failure")
    TASK_FIELD_NUMBER: _ClassVar[int]
    CAUSE_FIELD_NUMBER: _ClassVar[int]
    FAILURE_FIELD_NUMBER: _ClassVar[int]
    task: int
    cause: Cause
    failure: Failure
    def __init__(self, task: _Optional[int] = ..., cause: _Optional[_Union[Cause, str]] = ..., failure: _Optional[_Union[Failure, _Mapping]] = ...) -> None: ...

class Failure(_message.Message):
    __slots__ = ("type_name", "message", "op", "origin", "traceback")
    TYPE_NAME_FIELD_NUMBER: _ClassVar[int]
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    OP_FIELD_NUMBER: _ClassVar[int]
    ORIGIN_FIELD_NUMBER: _ClassVar[int]
    TRACEBACK_FIELD_NUMBER: _ClassVar[int]
    type_name: str
    message: str
    op: str
    origin: str
    traceback: str
    def __init__(self, type_name: _Optional[str] = ..., message: _Optional[str] = ..., op: _Optional[str] = ..., origin: _Optional[str] = ..., traceback: _Optional[str] = ...) -> None: ...

class Free(_message.Message):
    __slots__ = ("worker", "chunks", "ledgers")
    WORKER_FIELD_NUMBER: _ClassVar[int]
    CHUNKS_FIELD_NUMBER: _ClassVar[int]
    LEDGERS_FIELD_NUMBER: _ClassVar[int]
    worker: int
    chunks: _containers.RepeatedScalarFieldContainer[int]
    ledgers: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, worker: _Optional[int] = ..., chunks: _Optional[_Iterable[int]] = ..., ledgers: _Optional[_Iterable[int]] = ...) -> None: ...

class Greeting(_message.Message):
    __slots__ = ("incarnation", "token")
    INCARNATION_FIELD_NUMBER: _ClassVar[int]
    TOKEN_FIELD_NUMBER: _ClassVar[int]
    incarnation: int
    token: str
    def __init__(self, incarnation: _Optional[int] = ..., token: _Optional[str] = ...) -> None: ...

class Cancel(_message.Message):
    __slots__ = ("tasks",)
    TASKS_FIELD_NUMBER: _ClassVar[int]
    tasks: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, tasks: _Optional[_Iterable[int]] = ...) -> None: ...

class Lent(_message.Message):
    __slots__ = ("done", "offset")
    DONE_FIELD_NUMBER: _ClassVar[int]
    OFFSET_FIELD_NUMBER: _ClassVar[int]
    done: Done
    offset: int
    def __init__(self, done: _Optional[_Union[Done, _Mapping]] = ..., offset: _Optional[int] = ...) -> None: ...

class Release(_message.Message):
    __slots__ = ("offset",)
    OFFSET_FIELD_NUMBER: _ClassVar[int]
    offset: int
    def __init__(self, offset: _Optional[int] = ...) -> None: ...

class FetchRequest(_message.Message):
    __slots__ = ("incarnation", "supplies")
    INCARNATION_FIELD_NUMBER: _ClassVar[int]
    SUPPLIES_FIELD_NUMBER: _ClassVar[int]
    incarnation: int
    supplies: _containers.RepeatedCompositeFieldContainer[Supply]
    def __init__(self, incarnation: _Optional[int] = ..., supplies: _Optional[_Iterable[_Union[Supply, _Mapping]]] = ...) -> None: ...
