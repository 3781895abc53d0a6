"""Records TensorFlow's answers, so that the tests need no TensorFlow.

Run it where TensorFlow is installed: python -m tests.differential.record
"""

import json
import tempfile
from pathlib import Path

from tests.differential.answers import RECORDED, answer
from tests.differential.catalog import PIPELINES
from tests.differential.libraries import TensorFlow


def main():
    lines = []
    with tempfile.TemporaryDirectory() as folder:
        library = TensorFlow(Path(folder))
        for name, pipeline in PIPELINES.items():
            library.tf.random.set_seed(0)
            found = json.dumps(answer(pipeline, library), separators=(",", ":"))
            lines.append(f"{json.dumps(name)}:{found}")
    version, body = library.tf.__version__, ",\n".join(lines)
    RECORDED.write_text(f'{{"tensorflow":"{version}","answers":{{\n{body}\n}}}}\n', "utf-8")
    print(f"Recorded TensorFlow {version}'s answers for {len(lines)} pipelines.")


if __name__ == "__main__":
    main()
