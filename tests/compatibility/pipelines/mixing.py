"""Mixtures, with constant weights and with weights that change at a resume.

Never change a pipeline, a function name or a name within a lambda: see catalog.py.
"""

from feedline import Dataset
from tests.compatibility.pipelines.case import Case
from tests.compatibility.pipelines.composite import build_odd_numbers


def build_mixture(weights, **options):
    sources = [build_odd_numbers(150), Dataset.range(-200, 0).shuffle(), Dataset.range(900, 920)]
    return Dataset.sample_from_datasets(sources, weights, **options)


def build_wide_mixture():
    """Has enough ops and sources that the checkpoint stores their checksums instead."""
    sources = [Dataset.from_sequence([i, -i]).shuffle(seed=i) for i in range(170)]
    return Dataset.sample_from_datasets(sources).take(30)


CASES = {
    "mixture_uniform": Case(lambda: build_mixture(None), position=230),
    "mixture_zero_weight": Case(lambda: build_mixture([2, 0, 1], seed=5), position=30),
    "mixture_stop_on_empty": Case(
        lambda: build_mixture([5, 3, 1], seed=5, stop_on_empty_dataset=True), position=30
    ),
    "mixture_wide": Case(build_wide_mixture),
    "weights_changed_on_load": Case(
        lambda: build_mixture([1, 6, 1]).batch(5),
        build_previous=lambda: build_mixture([4, 1, 1]).batch(5),
    ),
    "weights_changed_on_load_before_shuffle": Case(
        lambda: build_mixture([1, 6, 1]).shuffle(16, local=True),
        position=21,
        build_previous=lambda: build_mixture([4, 1, 1]).shuffle(16, local=True),
    ),
    "weights_changed_before_save": Case(
        lambda: build_mixture([1, 6, 1]).batch(5),
        position=19,
        build_previous=lambda: build_mixture([4, 1, 1]).batch(5),
        previous_position=7,
    ),
}
