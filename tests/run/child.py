"""One sweep, run by the tests both in their own process and in children."""

import argparse
import os
import signal

import jax
import numpy as np

import jaxsparse as js


def plane(key):
    X = jax.random.uniform(key, (30, 3), minval=-1, maxval=1)
    return X, X[:, 0] + X[:, 2] + 0.25 > 0


def run(**options):
    """21 runs, which two or four devices do not share evenly."""
    settings = {"solver": js.DynamicDilution(3, epochs=10), "data": plane, "seeds": 7, "chunk": 2}
    return js.sweep(**{**settings, "over": {"budget": [1, 2, 3]}, **options})


def subsets():
    """Shared data, folds and LAPACK."""
    X = np.random.default_rng(0).normal(size=(40, 6))
    solver = js.AnnealedDilution(1, loss="squared")
    return js.sweep(solver, (X, X[:, 1] - X[:, 4] ** 3), over={"budget": [1, 2, 3]}, folds=3)


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--out")
    parser.add_argument("--checkpoint")
    parser.add_argument("--die-after", type=int, default=10**6)
    parser.add_argument("--port")
    parser.add_argument("--process", type=int)
    parser.add_argument("--subsets", action="store_true")
    given = parser.parse_args()
    if given.port:
        address = f"127.0.0.1:{given.port}"
        jax.distributed.initialize(
            address, 2, given.process, cluster_detection_method="deactivate", coordinator_bind_address=address
        )

    def die_midway(done, total):
        if done >= given.die_after:
            os.kill(os.getpid(), signal.SIGKILL)

    if given.subsets:
        found = subsets().table().validation_loss
    else:
        many = {"seeds": 200} if given.die_after < 10**6 else {}
        found = run(checkpoint=given.checkpoint, progress=die_midway, **many).stacked().state.s
    np.savez(given.out, found=found, devices=jax.device_count())
