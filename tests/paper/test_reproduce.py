"""The paper's data sets and protocol."""

import gzip
import hashlib
import io
import threading
import zipfile
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import onesided
from onesided import InputError, datasets
from onesided.datasets import sources
from onesided.paper.experiments import EXPERIMENTS

CONTENT = b"a,b\n1,2\n"


def zipped(name, content):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr(name, content)
    return buffer.getvalue()


@pytest.fixture
def publisher(tmp_path, monkeypatch):
    """A server on loopback that has the only source, "table.csv", inside two zip files."""
    (site := tmp_path / "site").mkdir()
    (site / "all.zip").write_bytes(zipped("inner.zip", zipped("d/table.csv", b"|remark\n" + CONTENT)))
    server = HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=site))
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    url = f"http://127.0.0.1:{server.server_port}/all.zip"
    source = sources.Source(url, ("inner.zip", "d/table.csv"), hashlib.sha256(CONTENT).hexdigest())
    monkeypatch.setattr(sources, "SOURCES", {"table.csv": source})
    monkeypatch.setattr(sources.pooch, "os_cache", lambda name: tmp_path / "cache")
    monkeypatch.setenv("ONESIDED_DATA", str(tmp_path))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    yield server
    stop(server)


def stop(server):
    server.shutdown()
    server.server_close()


def test_a_file_is_downloaded_once(publisher):
    assert sources.content("table.csv") == CONTENT
    stop(publisher)
    assert sources.content("table.csv") == CONTENT


def test_a_wrong_download_is_refused_and_not_kept(publisher, tmp_path):
    archive = tmp_path / "site" / "all.zip"
    right = archive.read_bytes()
    for wrong in (b"<html>", zipped("inner.zip", zipped("d/table.csv", b"other"))):
        archive.write_bytes(wrong)
        with pytest.raises(InputError, match="does not hold the published"):
            sources.content("table.csv")
    archive.write_bytes(right)
    assert sources.content("table.csv") == CONTENT


def test_offline_the_file_can_be_supplied_by_hand(publisher, tmp_path):
    stop(publisher)
    with pytest.raises(InputError, match=f"Cannot download .* put table.csv .* into {tmp_path}"):
        sources.content("table.csv")
    (tmp_path / "table.csv.gz").write_bytes(gzip.compress(CONTENT))
    assert sources.content("table.csv") == CONTENT
    (tmp_path / "table.csv").write_bytes(CONTENT[:-2])
    with pytest.raises(InputError, match="is damaged"):
        sources.content("table.csv")


@pytest.mark.parametrize(
    ("load", "shape", "tests", "share"),
    [
        (datasets.adult, (32_561, 119), 16_281, 0.241),
        (datasets.bank, (32_950, 60), 8238, 0.112),
        (datasets.mnist, (60_000, 784), 10_000, 0.090),
    ],
)
@pytest.mark.thorough
def test_the_data_sets_have_their_published_sizes(data, load, shape, tests, share):
    found = load()
    assert (found.cases.shape, found.test_cases.shape) == (shape, (tests, shape[1]))
    assert [found.good.mean(), found.test_good.mean()] == pytest.approx([share, share], abs=0.006)


def test_the_true_chances_of_the_clusters_are_calibrated():
    found = datasets.clusters(rows=400_000)
    unsure = abs(found.p_good - 0.5) < 0.499
    assert found.good[unsure].mean() == pytest.approx(found.p_good[unsure].mean(), abs=0.02)
    assert_allclose(found.cases[found.good].mean(axis=0), [2, 2.2], atol=0.03)


def test_adult_runs_on_the_authors_rounds_whatever_the_seed():
    assert_array_equal(
        EXPERIMENTS["adult"].rounds(500, 3, seed=9)[2], np.random.RandomState(20_003).permutation(500)[:32]
    )


class Nobody(onesided.Policy):
    def propose(self, block):
        return onesided.Proposal(np.zeros(len(block), dtype=bool), np.zeros(len(block)))


def test_the_scores_of_a_policy_that_accepts_nobody(data):
    result = onesided.reproduce("adult", policy=[Nobody, "plot"], rounds=30, seeds=1, jobs=1)
    figures, good = result.to_dict(), datasets.adult().good[EXPERIMENTS["adult"].rounds(32_561, 30, 0)]
    nobody, run = figures["policies"]["nobody"], result.runs["nobody"][0]
    assert 0.84 < figures["baseline_accuracy"] < 0.87
    assert nobody["score_all_rows"] == pytest.approx(3 * (figures["baseline_accuracy"] - (~good).mean()))
    assert nobody["score"] == pytest.approx(sum(run.baseline - (~good[t - 1]).mean() for t in (10, 20, 30)))
    assert (nobody["published"], figures["policies"]["plot"]["published"]) == (None, 6.145)
    assert "cannot be compared" in str(result)


def test_only_the_papers_own_setup_gets_its_published_figure():
    options = {"rounds": 10, "seeds": 1, "jobs": 1}
    figures = onesided.reproduce("clusters", policy=[onesided.PLOT(weight=2), "epsilon-greedy"], **options).to_dict()
    assert [each["published"] is None for each in figures["policies"].values()] == [True, False]
    with pytest.raises(InputError, match="same gain and loss"):
        onesided.reproduce("clusters", policy=onesided.Greedy(loss=4), **options)


def test_the_clusters_have_a_true_regret():
    figures = onesided.reproduce("clusters", rounds=20, seeds=1, jobs=1).to_dict()["policies"]
    assert list(figures) == ["fast-plot", "plot", "neural-ucb", "greedy", "epsilon-greedy"]
    assert 0 < figures["plot"]["regret"] < figures["epsilon-greedy"]["regret"]


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("adlt", {}, "Did you mean 'adult'"),
        ("clusters", {"round": 5}, "Did you mean 'rounds'"),
        ("clusters", {"rounds": 5}, "at least 10"),
        ("theory", {"policy": "plot"}, "takes no policy"),
    ],
)
def test_bad_requests_name_their_cause(name, options, message):
    with pytest.raises(InputError, match=message):
        onesided.reproduce(name, **options)
