import jax
import ml_dtypes
import numpy as np
import torch

import feedline as fl


def test_each_framework_gets_its_own_arrays():
    rows = {"x": np.arange(4), "half": np.ones(4, ml_dtypes.bfloat16), "name": list("abcd")}
    ds = fl.Dataset.from_tensor_slices(rows).batch(2).distribute(processes=1)
    devices = [torch.device("cpu"), jax.devices()[0]]
    for_torch, for_jax = next(fl.MultiDeviceIterator(ds, devices))
    assert torch.equal(for_torch["x"], torch.tensor([0, 1]))
    assert for_torch["half"].dtype == torch.bfloat16
    assert (for_jax["x"].tolist(), for_jax["x"].device) == ([2, 3], devices[1])
    assert for_jax["name"].tolist() == ["c", "d"]
