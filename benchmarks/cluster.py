"""A sweep on one Dask worker and on two, and the time that its page takes."""

import time

from desk import loans
from distributed import Client, LocalCluster

import onesided

if __name__ == "__main__":
    cases, good = loans(16_000, 0)
    table = cases.with_columns(good=good)
    options = {"target": "good", "good": True, "loss": 4, "history": 0.1, "policy": "fast-plot", "seeds": 8}
    vary, seconds = {"budget": [0, 50, 200, 1000, None], "delay": [0, 2000]}, {}
    for workers in (1, 2):
        local = LocalCluster(n_workers=workers, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0")
        with local, Client(local) as client:
            onesided.backtest(table[:2000], cluster=client, **options)  # Loads the compiled code.
            started = time.perf_counter()
            sweep = onesided.backtest(table, vary=vary, cluster=client, **options)
            seconds[workers] = time.perf_counter() - started
    print(f"One worker {seconds[1]:.0f} s, two {seconds[2]:.0f} s: {seconds[1] / seconds[2]:.2f} times as fast")
    started = time.perf_counter()
    sweep.results[0].to_html()
    print(f"A backtest's page: {time.perf_counter() - started:.1f} s")
