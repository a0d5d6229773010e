"""The benchmarks' own instruments."""

import gzip
import hashlib
import io
import zipfile
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import networkx as nx
import numpy as np
import pandas as pd
import pytest

from benchmarks.downloads import FILES, download
from benchmarks.graphs import compare
from benchmarks.paper.credit import inject
from benchmarks.paper.hiring import GRAPH, mistaken
from benchmarks.paper.measures import precision_and_recall
from benchmarks.study import Study

CONTENT = b"a,b\n1,2\n"
SHA256 = hashlib.sha256(CONTENT).hexdigest()


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder, zipped = tmp_path_factory.mktemp("site"), io.BytesIO()
    with zipfile.ZipFile(zipped, "w") as archive:
        archive.writestr("in/t.csv", CONTENT)
    files = {"t.csv": CONTENT, "t.gz": gzip.compress(CONTENT), "t.zip": zipped.getvalue()}
    for name, content in (files | {"changed.csv": b"other"}).items():
        (folder / name).write_bytes(content)
    handler = partial(SimpleHTTPRequestHandler, directory=folder)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.mark.parametrize("name", ["t.csv", "t.gz", "t.zip#in/t.csv"])
def test_a_download_is_unpacked(site, name, tmp_path):
    download(f"{site}/{name}", SHA256, tmp_path / "a/t.csv")
    assert [path.read_bytes() for path in (tmp_path / "a").iterdir()] == [CONTENT]


@pytest.mark.parametrize(("name", "cause"), [("changed.csv", "checksum"), ("gone", "Cannot fetch")])
def test_a_bad_download_leaves_nothing(site, name, cause, tmp_path):
    with pytest.raises(SystemExit, match=cause):
        download(f"{site}/{name}", SHA256, tmp_path / "t.csv")
    assert not list(tmp_path.iterdir())


def test_the_checksums_are_those_of_the_public_files(real_data):
    for name, (_, known) in FILES.items():
        (path,) = real_data.glob(f"{name}*")
        content = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
        assert hashlib.sha256(content).hexdigest() == known, name


def test_a_dropped_mode_costs_recall_and_an_invented_one_precision():
    random = np.random.default_rng(0)
    one_mode = pd.DataFrame(random.normal(size=(600, 2)), columns=["x", "y"])
    two_modes = pd.DataFrame(random.normal(size=(600, 2)), columns=["x", "y"])
    two_modes[:300] += 50
    assert precision_and_recall(two_modes, one_mode) == pytest.approx((1, 0.5), abs=0.06)
    assert precision_and_recall(one_mode, two_modes) == pytest.approx((0.5, 1), abs=0.06)


@pytest.mark.parametrize(
    ("edges", "f1", "distance"),
    [("cb ba", 1, 0), ("ab cb", 1, 2), ("ab", 2 / 3, 1), ("ab bc ac", 0.8, 1)],
    ids=["equivalent", "a collider", "an edge missing", "an edge too many"],
)
def test_graphs_are_compared_as_equivalence_classes(edges, f1, distance):
    found, chain = (nx.DiGraph(map(tuple, text.split())) for text in (edges, "ab bc"))
    assert compare(found, chain) == {"Skeleton F1": pytest.approx(f1), "SHD": distance}


@pytest.mark.parametrize(
    ("mistake", "gained", "lost"), [("added", 3, 0), ("removed", 0, 3), ("reversed", 3, 3)]
)
def test_a_mistaken_graph_has_as_many_mistakes_as_asked(mistake, gained, lost):
    edges = mistaken(mistake, 3, seed=0).edges
    assert (len(edges - GRAPH.edges), len(GRAPH.edges - edges)) == (gained, lost)


def test_injected_bias_falls_on_one_group():
    table = pd.DataFrame({"ethnicity": [True, False] * 2_000, "approved": "+"})
    approved = inject(table, beta=0.75, seed=0)["approved"] == "+"
    assert list(approved.groupby(table["ethnicity"]).mean()) == pytest.approx([1, 0.25], abs=0.03)


def test_a_study_resumes_where_it_stopped(tmp_path, monkeypatch):
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")
    measured = []

    def measure(seed):
        measured.append(seed)
        return [{"seed": seed}]

    Study(tmp_path, n_seeds=2).run(measure)
    assert list(Study(tmp_path, n_seeds=3).run(measure)["seed"]) == measured == [0, 1, 2]
