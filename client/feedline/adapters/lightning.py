"""What Lightning's training loop knows, but does not tell its loader.

It fetches a batch ahead when the length is unknown, and then saves the loader's state as if it had
not. It fetches a resumed run's first batch before it sets the epoch. After `max_steps` it counts an
epoch whose other batches it still wants. No hook shows these, so the loop is found on the stack.
"""

import sys
import weakref
from types import FrameType
from typing import Any

_PACKAGES = ("lightning.pytorch.", "pytorch_lightning.")
_TRAINING_LOOPS = (".loops.fit_loop", ".loops.training_epoch_loop")


class Training:
    """It refers to the trainer weakly, since the trainer refers to the loader."""

    def __init__(self, trainer: Any, setting_up: bool) -> None:
        self._trainer = weakref.ref(trainer)
        self.setting_up = setting_up  # The loader is new to the loop, which has set no epoch yet.

    @classmethod
    def calling(cls) -> Training | None:
        """The loop, if it is what called the `__iter__` that calls this."""
        frame: FrameType | None = sys._getframe(1)
        while frame:
            module = frame.f_globals.get("__name__", "")
            if not module.startswith(_PACKAGES) and frame.f_code.co_name != "__iter__":
                break
            if module.endswith(_TRAINING_LOOPS):
                return cls(frame.f_locals["self"].trainer, frame.f_code.co_name == "setup_data")
            if module.endswith((".loops.evaluation_loop", ".loops.prediction_loop")):
                break
            frame = frame.f_back
        return None

    @property
    def _loop(self) -> Any:
        return getattr(self._trainer(), "fit_loop", None)

    @property
    def epoch(self) -> int:
        return int(self._loop.epoch_progress.current.processed)

    @property
    def is_mid_epoch(self) -> bool:
        return bool(self._loop.epoch_loop.batch_progress.current.ready)

    @property
    def steps(self) -> float:
        """How many batches have been trained on, in all epochs."""
        loop = self._loop
        return loop.epoch_loop.batch_progress.total.processed if loop else float("inf")

    def step_of_next_batch(self) -> float:
        """What `steps` will be once the batch that is being fetched has been trained on."""
        fetcher = getattr(self._loop, "_data_fetcher", None)
        if not hasattr(fetcher, "prefetch_batches"):
            return 0  # `training_step` takes batches from the iterator itself.
        assert fetcher is not None
        return self.steps + 1 + bool(fetcher.length is None and fetcher.fetched)
