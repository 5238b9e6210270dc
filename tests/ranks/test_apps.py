"""The bundled apps, against plain loops."""

import gzip
import itertools
import math
import random
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from harness import failure, full, mapred, steps, succeeded, table, write


@pytest.mark.parametrize("name", ["wordcount", "pagerank", "kmeans", "index", "components", "dedup"])
def test_with_no_input_an_app_says_so_and_runs(name):
    done = succeeded(mapred("run", f"apps.{name}"))
    assert done.stderr.count("No input") == 1 and done.stdout.count("\n") >= 8


@pytest.mark.parametrize(
    ("ranks", "flags"), [(None, []), (3, ["--lower"]), (7, ["--no-combine", "--balancer", "prefix"])]
)
def test_wordcount(ranks, flags):
    chance = random.Random(0)
    text = "".join(chance.choices([*"aAbÉ  \n", "\r\n", "\xa0", "long" * 5], k=300_000))
    expected = Counter((text.lower() if "--lower" in flags else text).split())
    assert (
        table("apps.wordcount", write("in.txt", "\ufeff" + text), write("empty.txt", ""), *flags, ranks=ranks)
        == expected
    )


def random_graph(vertices, edges):
    chance = random.Random(0)
    ids = [-(2**63), 2**63 - 1, *chance.sample(range(-(10**12), 10**12), vertices)]
    found = [(chance.choice(ids[: vertices // 2]), chance.choice(ids)) for _ in range(edges)] + [(ids[0], ids[1])] * 2
    write("graph.txt", "# a comment\n" + "".join(f"{source} {target} 0.5\n" for source, target in found))
    return found


def pagerank(edges, rounds, classic, isolated=()):
    vertices, degrees = set(isolated).union(*edges), Counter(source for source, _ in edges)
    ranks = dict.fromkeys(vertices, 1 if classic else 1 / len(vertices))
    for _ in range(rounds):
        dangling = sum(rank for vertex, rank in ranks.items() if not degrees[vertex])
        new = dict.fromkeys(vertices, 0.15 if classic else (0.15 + 0.85 * dangling) / len(vertices))
        for source, target in edges:
            new[target] += 0.85 * ranks[source] / degrees[source]
        ranks = new
    return ranks


@pytest.mark.parametrize(
    "flags", [[], ["--classic"], full(["--undirected", "--balancer", "steal"]), full(["--memory", "1M"])]
)
def test_pagerank(flags):
    edges = random_graph(9000, 30_000)
    edges += [edge[::-1] for edge in edges if "--undirected" in flags]
    found = table("apps.pagerank", "graph.txt", "--iterations", 5, "--tolerance", 0, "--stats", "stats.json", *flags)
    assert found == pytest.approx(pagerank(edges, 5, "--classic" in flags), rel=1e-9)
    assert flags or [step["plan_reused"] for step in steps()] == [False] * 4 + [True] * 12


def test_pagerank_stops_when_it_has_settled_and_takes_an_empty_graph():
    np.save("graph.npy", edges := random_graph(50, 200))
    found = table("apps.pagerank", "graph.npy", "--tolerance", 1e-6, "--stats", "stats.json")
    assert found == pytest.approx(pagerank(edges, 100, False), abs=1e-6) and len(steps()) < 3 * 40
    assert table("apps.pagerank", write("empty.txt", "# nothing\n")) == {}


@pytest.mark.parametrize("medoid", [False, True])
def test_kmeans(medoid):
    points = np.random.default_rng(0).random((900, 5)) + 1e6
    centres = np.array([*points[:3], np.zeros(5)])
    np.savetxt("points.txt", points)
    np.savetxt("init.txt", centres)
    for _ in range(3):
        nearest = np.linalg.norm(points[:, None] - centres, axis=2).argmin(axis=1)
        for cluster in range(3):
            own = points[nearest == cluster]
            central = own[np.linalg.norm(own[:, None] - own, axis=2).sum(axis=1).argmin()]
            centres[cluster] = central if medoid else own.mean(axis=0)
    found = table("apps.kmeans", "points.txt", "--init", "init.txt", "--iterations", 3, *["--medoid"] * medoid, ranks=5)
    assert [found[cluster][0] for cluster in range(4)] == np.bincount(nearest, minlength=4).tolist()
    np.testing.assert_allclose([found[cluster][1] for cluster in range(4)], centres, rtol=0, atol=1e-6)


def test_kmeans_starts_from_the_seed_alone():
    np.save("points.npy", np.random.default_rng(0).integers(0, 4, (5000, 2)).astype(float))
    job = "apps.kmeans", "points.npy", "--iterations", 0, "--k"
    first = table(*job, 9, ranks=1)
    assert first == table(*job, 9, ranks=5) != table(*job, 9, "--seed", 1)
    assert len({tuple(centre) for _, centre in first.values()}) == 9
    assert "number of distinct points" in failure(*job, 17)


def test_kmeans_finds_small_clusters_on_any_number_of_ranks():
    chance, sizes = np.random.default_rng(1), [10, 20, 40, 300, 9000, 30_000]
    np.save("points.npy", np.concatenate([chance.normal(200 * n, 1, (size, 3)) for n, size in enumerate(sizes)]))
    for seed in range(3):
        job = "apps.kmeans", "points.npy", "--k", 6, "--seed", seed, "--iterations"
        assert sorted(size for size, _ in table(*job, 1).values()) == sizes
        assert table(*job, 0, ranks=1) == table(*job, 0, ranks=5)


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (["bad.txt"], "NaN"),
        (["good.txt", "--init", "bad.txt"], "NaN"),
        (["good.txt", "--init", "wide.txt"], "those of --init have 3"),
        (["good.txt", "--k", 0], "at least 1"),
        (["empty.txt"], "distinct points"),
    ],
)
def test_kmeans_refuses_bad_points_plainly(arguments, complaint):
    (
        write("good.txt", "1 2\n3 4\n"),
        write("bad.txt", "1 2\n3 nan\n"),
        write("wide.txt", "1 2 3\n"),
        write("empty.txt", ""),
    )
    said = failure("apps.kmeans", *arguments)
    assert complaint in said and "Traceback" not in said


@pytest.mark.parametrize("name", ["graph.mtx", "graph.txt.gz"])
def test_a_matrix_has_vertices_with_no_edges(name):
    content = b"%%MatrixMarket matrix coordinate pattern general\r\n" + b"% note\r\n" * 2000 + b"5 5 2\r\n2 4\r\n4 1"
    Path("graph").mkdir()
    write(f"graph/{name}", gzip.compress(content) if name.endswith(".gz") else content)
    assert table("apps.components", "graph") == {1: 1, 2: 1, 3: 3, 4: 1, 5: 5}
    found = table("apps.pagerank", "graph", "--iterations", 3)
    assert found == pytest.approx(pagerank([(2, 4), (4, 1)], 3, False, isolated=[3, 5]))


def test_a_matrix_that_counts_from_0_gains_no_vertex():
    write("graph.mtx", "%%MatrixMarket matrix coordinate pattern general\n3 3 1\n0 1\n")
    done = succeeded(mapred("run", "apps.components", "graph.mtx", "--sort"))
    assert done.stdout == "0\t0\n1\t0\n" and "left out" in done.stderr


@pytest.mark.parametrize("ranks", [1, 5])
def test_an_adjacency_list_is_refused_wherever_it_is_ragged(ranks):
    said = failure("apps.components", write("graph.txt", "1 2\n" * 9000 + "3 4 5\n"), ranks=ranks)
    assert said.count("graph.txt:9001: ") == 1 and "adjacency list" in said


def test_index():
    Path("texts").mkdir()
    b, a = write("texts/b.txt", "\ufeffOne, two."), write("texts/a.txt", "two\r\nTWO")
    assert table("apps.index", "texts") == {"one": [b], "two": [a, b]}
    assert "--encoding" in failure("apps.index", write("old.txt", b"caf\xe9"))


def test_components():
    edges = random_graph(400, 250)
    labels = {vertex: vertex for edge in edges for vertex in edge}
    while unlike := [(a, b) for a, b in edges if labels[a] != labels[b]]:
        for a, b in unlike:
            labels[a] = labels[b] = min(labels[a], labels[b])
    assert table("apps.components", "graph.txt") == labels


@pytest.mark.parametrize("order", [full("rising"), "shuffled", full("zigzag")])
def test_a_long_path_takes_few_rounds(order):
    vertices = list(range(4096))
    if order == "shuffled":
        random.Random(0).shuffle(vertices)
    if order == "zigzag":
        vertices[1::2] = vertices[:0:-2]
    write("path.txt", "".join(f"{a} {b}\n" for a, b in itertools.pairwise(vertices)))
    assert table("apps.components", "path.txt", "--stats", "stats.json") == dict.fromkeys(vertices, 0)
    joins_per_round = 3
    assert sum(step["name"] == "join" for step in steps()) <= joins_per_round * (math.log2(len(vertices)) + 3)
