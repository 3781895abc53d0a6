"""S3, against a server on this machine's loopback address."""

import gzip
import os
import random
import sys
import threading
import traceback
import urllib.parse
import uuid

import pytest

from feedline.readers.records import read_text, read_tfrecord, read_webdataset
from feedline_core.errors import MissingExtraError, MissingFileError, StorageError
from feedline_core.formats import remote
from feedline_core.formats.storage import Storage, find_files
from tests.core.formats.record_files import framed, tarred

s3fs = pytest.importorskip("s3fs")
moto_app = pytest.importorskip("moto.moto_server.werkzeug_app")
serving = pytest.importorskip("werkzeug.serving")

SECRET = "dummy-secret"


class Server:
    """moto's S3, which can be told to break off its answers or to refuse."""

    def __init__(self):
        self._app = moto_app.create_backend_app("s3")
        self.reset()
        self.http = serving.make_server("127.0.0.1", 0, self._answer, threaded=True)
        self.options = {
            "key": "dummy-key",
            "secret": SECRET,
            "endpoint_url": f"http://127.0.0.1:{self.http.port}",
            "client_kwargs": {"region_name": "eu-west-1"},
            "config_kwargs": {"retries": {"total_max_attempts": 1}, "proxies": {}},
        }

    def reset(self):
        self.drops = 0
        self.refusing = False
        self.queries = []

    def _answer(self, environ, start_response):
        self.queries.append(urllib.parse.parse_qs(environ["QUERY_STRING"]))
        if self.refusing and environ["REQUEST_METHOD"] == "GET":
            start_response("403 Forbidden", [])
            return [f"<Error><Code>AccessDenied</Code><Message>{SECRET}</Message></Error>".encode()]
        body = b"".join(self._app(environ, start_response))
        if self.drops and "HTTP_RANGE" in environ:
            self.drops -= 1
            return [body[: len(body) // 2]]  # The headers promise it all; the connection closes.
        return [body]


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("AWS_")]:
            patch.delenv(name)
        absent = str(tmp_path_factory.mktemp("aws") / "absent")
        patch.setenv("AWS_CONFIG_FILE", absent)
        patch.setenv("AWS_SHARED_CREDENTIALS_FILE", absent)
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        patch.setenv("MOTO_S3_DEFAULT_MAX_KEYS", "10")
        patch.setattr(remote, "RETRY_PAUSES", (0, 0, 0))
        # With s3fs's own retries and pauses out of the way, ours are what is tested.
        patch.setattr(s3fs.S3FileSystem, "retries", 1)
        server = Server()
        thread = threading.Thread(target=server.http.serve_forever, args=(0.01,))
        thread.start()
        yield server
        server.http.shutdown()
        thread.join()


@pytest.fixture
def server(running):
    running.reset()
    return running


@pytest.fixture
def upload(server):
    fs = s3fs.S3FileSystem(**server.options, skip_instance_cache=True)
    bucket = uuid.uuid4().hex
    fs.mkdir(bucket)

    def upload(name, data):
        fs.pipe(f"{bucket}/{name}", data)
        return f"s3://{bucket}/{name}"

    return upload


def test_a_listing_of_several_pages(server, upload):
    urls = [upload(f"d/{n:02}.txt", b"x" * n) for n in range(25)]
    folder = upload("d/other", b"").removesuffix("/other")
    assert find_files([f"{folder}/*.txt"], server.options) == (urls, list(range(25)))
    assert sum("continuation-token" in query for query in server.queries) >= 2
    assert find_files([f"{folder}/{{00..11}}.txt"], server.options)[0] == urls[:12]
    urls.append(upload("d/25.txt", b""))
    assert find_files([f"{folder}/??.txt"], server.options)[0] == urls


def test_what_is_not_there(server, upload):
    url = upload("d/a", b"")
    for missing in (url + "b", url + "b*", "s3://no-such-bucket/*"):
        with pytest.raises(MissingFileError, match="No file matches"):
            find_files([missing], server.options)
    with pytest.raises(MissingFileError, match="is a folder"):
        find_files([url.removesuffix("/a")], server.options)
    with pytest.raises(StorageError, match="workers cannot see"):
        Storage(options=server.options).open(url + "b", 0)


def test_each_reader(server, upload):
    rng = random.Random(0)
    records = [rng.randbytes(1000) for _ in range(200)]
    lines = [record.hex() for record in records]
    options = {"storage_options": server.options}
    assert list(read_tfrecord(upload("r", framed(records)), **options)) == records
    text = "\n".join(lines).encode()
    assert (
        list(read_text([upload("t", text), upload("z", gzip.compress(text))], **options))
        == lines * 2
    )
    shard = upload("w", tarred((f"{n}.bin", record) for n, record in enumerate(records)))
    assert [sample["bin"] for sample in read_webdataset(shard, **options)] == records


def test_indexed_records_are_fetched_by_range_over_dropped_connections(server, upload):
    records = [random.Random(n).randbytes(70_000) for n in range(8)]
    url = upload("r", framed(records))
    dataset = read_tfrecord(url, storage_options=server.options).materialize()
    assert len(dataset) == len(records)
    server.drops = 2
    assert list(dataset.shard(2, 1)) == records[1::2]
    assert not server.drops


def test_a_connection_that_drops_is_made_again(server, upload):
    data = random.Random(0).randbytes(500_000)
    with Storage(options=server.options).open(upload("f", data), len(data)) as file:
        first = file.read(1000)
        server.drops = 3
        assert first + file.read() == data
    assert server.drops == 0


def test_a_connection_that_keeps_dropping_is_not_taken_for_bad_data(server, upload):
    url = upload("f", framed([b"x" * 1000] * 10))
    dataset = read_tfrecord(url, storage_options=server.options)
    server.drops = 1000
    with pytest.raises(StorageError, match=f"Cannot read {url}"):
        list(dataset)


def test_an_object_that_was_replaced(server, upload):
    (url,), (size,) = find_files([upload("f", b"old") + "*"], server.options)
    upload("f", b"longer")
    with pytest.raises(StorageError, match=r"had 3 bytes.*now has 6"):
        Storage(options=server.options).open(url, size)


def test_an_object_that_is_replaced_while_it_is_read(server, upload):
    with Storage(options=server.options).open(upload("f", b"a" * 300_000), 300_000) as file:
        file.read(10)
        upload("f", b"b" * 300_000)
        with pytest.raises(StorageError, match="has changed"):
            file.read()


def test_no_option_appears_in_an_error(server, upload):
    url = upload("f", b"data")
    server.refusing = True
    with pytest.raises(StorageError, match="PermissionError") as caught:
        Storage(options=server.options).compression_of(url, 4)
    assert SECRET not in "".join(traceback.format_exception(caught.value))


def test_a_missing_extra_is_named(server, monkeypatch):
    monkeypatch.setitem(sys.modules, "s3fs", None)
    with pytest.raises(MissingExtraError, match=r"feedline\[s3\]"):
        find_files(["s3://bucket/key"], server.options)
