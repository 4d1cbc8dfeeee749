import numpy as np

from scba.support.hashing import splitmix


def test_splitmix_draws_the_reference_stream():
    states = np.uint64(0x9E3779B97F4A7C15) * np.arange(3, dtype=np.uint64)  # from the seed 0
    assert splitmix(states).tolist() == [0xE220A8397B1DCDAF, 0x6E789E6AA1B965F4, 0x06C45D188009454F]
