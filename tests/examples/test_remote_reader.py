from tests.examples.support import EXAMPLES, run


def test_holders_share_the_batches_and_an_id_gives_them_all():
    lines = [line.split(": ") for line in run(EXAMPLES / "remote_reader.py").splitlines()]
    batches = [str([x * x for x in range(at, at + 3)]) for at in range(0, 12, 3)]
    assert [batch for name, batch in lines if name == "by id"] == batches
    assert sorted(batch for name, batch in lines if "holder" in name) == sorted(batches)
