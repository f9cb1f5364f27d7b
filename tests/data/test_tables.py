"""Edge and node tables, clean and as people save them."""

import csv
import gzip
import io
import unicodedata

import networkx as nx
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import graphflow as gf
from graphflow.data.readers import hashing, limits, names, numbers, pairs, strings
from graphflow.graph import loops

EDGES = "source,target,weight\nZoë,007,0.5\n007,NA,1250.25\nNew York,Zoë,2\nNA,=1+1,3\n"
WEIGHTS = {
    ("007", "Zoë"): 0.5,
    ("007", "NA"): 1250.25,
    ("New York", "Zoë"): 2,
    ("=1+1", "NA"): 3,
}
NODES = """id,age,score,label
NA,1200,0.5,cat
alone,3,-2.5,dog
007,31,1.25,
Zoë,45,3,cat
=1+1,8,4,dog
New York,9,5,cat
"""
PATH = {(1, 2): 1, (2, 30): 1, (30, 400): 1}


@pytest.fixture
def read(tmp_path):
    def read(edges, nodes=None, name="edges.csv", **options):
        for file, text in (name, edges), ("nodes.csv", nodes or ""):
            (tmp_path / file).write_bytes(text.encode() if type(text) is str else text)
        return gf.data.read(
            tmp_path / name, nodes and tmp_path / "nodes.csv", **options
        )

    return read


def weights(data):
    graph, ids = data.graph, data.node_ids
    a, order = graph.to_scipy(), tuple if graph.directed else sorted
    return {tuple(order([ids[i], ids[j]])): a[i, j] for i, j in graph.edges}


def european(text):
    return text.replace(",", ";").replace(".", ",")


def each_line(change):
    return lambda text: "".join(change(line) + "\n" for line in text.splitlines())


HABITS = {
    "clean": str,
    "mark": lambda text: "\ufeff" + text,
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "cr": lambda text: text.replace("\n", "\r"),
    "no last line end": str.rstrip,
    "tabs": lambda text: text.replace(",", "\t"),
    "bars": lambda text: text.replace(",", "|"),
    "decimal commas": european,
    "thousands": lambda text: european(text).replace(";12", ";1.2"),
    "spaced thousands": lambda text: european(text).replace(";12", ";1\xa02"),
    "sep line": lambda text: "sep=;\n" + european(text),
    "spaces": lambda text: text.replace(",", " , "),
    "quoted": each_line(lambda line: ", ".join(f'"{x}"' for x in line.split(","))),
    "blank rows": lambda text: "\n" + text.replace("\n", "\n\n  \n,,\n"),
    "empty last column": each_line(lambda line: line + ","),
    "title": lambda text: "Survey of 2020,,\n,,\nBy us\n" + text,
    "one-word title": lambda text: (
        "Survey,,,\n"[: 6 + text.split()[0].count(",")]
        + "\n"
        + text.replace("id,", "who,")
    ),
    "numbered": lambda text: "".join(
        f"{k or '#'},{line}\n" for k, line in enumerate(text.splitlines())
    ),
    "repeated row": lambda text: text + "\ufeff" + text.splitlines()[1],
    "comments": lambda text: "# one, two\n" + text.replace("\n", "\n% a, b, c\n"),
    "fence": lambda text: f"```csv\n{text}```\n",
    "capitals": lambda text: text[:20].upper() + text[20:],
    "reversed": each_line(lambda line: ",".join(line.split(",")[::-1])),
    "remarks": each_line(lambda line: line + ",remark"),
    "decomposed": lambda text: unicodedata.normalize("NFD", text),
}


@pytest.mark.parametrize("habit", HABITS)
def test_however_it_is_saved_the_result_is_the_same(read, habit):
    assert weights(read(HABITS[habit](EDGES))) == WEIGHTS
    data = read(EDGES, HABITS[habit](NODES))
    assert weights(data) == WEIGHTS
    assert data.node_ids == ["NA", "alone", "007", "Zoë", "=1+1", "New York"]
    assert data.labels.tolist() == [0, 1, -1, 0, 1, 0]
    assert data.class_names == ("cat", "dog")
    columns = dict(zip(map(str.lower, data.feature_names), data.features.T.tolist()))  # noqa: B905
    assert columns == {
        "age": [1200, 3, 31, 45, 8, 9],
        "score": [0.5, -2.5, 1.25, 3, 4, 5],
    }


@pytest.mark.parametrize(
    "text",
    [
        "1 2\n2 30\n30 400\n",
        "  1    2\n  2\t30 \n 30 400 # the last\n",
        "1\t2\n2 30\n30\t400\n",
        "My graph of 2020\n1 2\n2 30\n30 400\n",
        "a;b\n1;2\n2;30\n30;400\n",
        "#source,target\n1,2\n#7,8\n2,30\n30,400\n",
        "# source target time\n1 2 5\n2 30 6\n30 400 7\n",
        "1 2\t1\n2 30\t1\n30 400\t1\n",
        "1 2 1,0\n2 30 1,0\n30 400 1,0\n",
        "1 2 {}\n2 30 {'colour': 'red', 'weight': 1.0}\n30 400 {}\n",
        "1.0,2.0\n2.0,30.0\n30.0,400.0\n",
        "1.000000e+00 2.000000e+00\n2.000000e+00 3.000000e+01\n3.000000e+01 4E+02\n",
        ",0,1\n0,1,2\n1,2,30\n2,30,400\n",
        ",left,right\n0,1,2\n1,2,30\n2,30,400\n",
        "#,left,right\n0,1,2\n1,2,30\n2,30,400\n",
        ",1,2\n,2,30\n,30,400\n",
        'from,to,"first\nseen"\n1,2,x\n2,30,x\n30,400,x\n',
        "id,left,right\n0,1,2\n1,2,30\n2,30,400\n",
        "Id,Source Node,Target Node\n0,1,2\n1,2,30\n2,30,400\n",
        "a,b,start,end\n1,2,5,6\n2,30,5,6\n30,400,5,6\n",
        "from,to\n1,2\nfrom,to\n2,30\n30,400\n",
    ],
)
def test_whole_numbers_with_gaps_are_ids(read, text):
    data = read(text)
    assert (data.node_ids, weights(data)) == ([1, 2, 30, 400], PATH)


@pytest.mark.parametrize(
    ("text", "ids"),
    [
        ("7,007\n007,0x7\n", ["007", "0x7", "7"]),
        ("1.1,1.10\n1.10,1e1\n", ["1.1", "1.10", "1e1"]),
        ("-1,9007199254740993\n", [-1, 9007199254740993]),
        ("5,9007199254740993\n", [5, 9007199254740993]),
        ("a,b\nc,d\n", list("abcd")),
        ("n1,n2\nn3,n4\n", ["n1", "n2", "n3", "n4"]),
        ("ann,bob\nbob,eve\n", ["ann", "bob", "eve"]),
        ("0,1\nann,bob\n", ["ann", "bob"]),
        ("0,1\n1,a\n", ["0", "1", "a"]),
        ("buyer_id,seller_id\nann,bob\n", ["ann", "bob"]),
        ("gene1,gene2\nTP53,MYC\n", ["MYC", "TP53"]),
        ("source,target\nsource,a\nsource,target\n", ["a", "source", "target"]),
        ("#jax,#numba\n#numba,c\n", ["#jax", "#numba", "c"]),
        ('source,target\n"Doe, J.",5" disk\n', ['5" disk', "Doe, J."]),
    ],
)
def test_ids_stay_as_they_are(read, text, ids):
    assert read(text).node_ids == ids


def test_the_rules_for_direction_repeats_and_loops(read):
    text = "0 1\n1 0\n0 1\n2 2\n1 2\n"
    data = read(text)
    assert weights(data) == {(0, 1): 1, (1, 2): 1, (2, 2): 1}
    assert data.report[1:6] == (False, 5, 2, "merge", 1)
    assert "repeats (counted once): 2; self-loops (kept): 1" in str(data.report)
    assert weights(read(text, duplicates="sum"))[0, 1] == 3
    arcs = {(0, 1): 1, (1, 0): 1, (1, 2): 1, (2, 2): 1}
    assert weights(read(text, directed=True)) == arcs
    assert weights(read("# Directed graph\n" + text)) == arcs
    assert not read("# Directed graph\n" + text, directed=False).graph.directed
    flowed = gf.solve(gf.fields.Heat(), read("0 1", directed=True).graph, [1, 0], 1)
    np.testing.assert_allclose(flowed.state, [1, 0.63212], rtol=1e-4)


def test_only_a_weight_is_taken_for_one(read):
    text = "a,year,b\n1,1999,2\n"
    assert weights(data := read(text, columns=["a", "b"])) == {(1, 2): 1}
    assert "Ignored columns of edges.csv: 'year'." in data.report.notes
    assert weights(read(text, columns=["a", "b"], weight="Year")) == {(1, 2): 1999}
    assert weights(read("1 2 likes\n", weight=False)) == {(1, 2): 1}


@pytest.mark.parametrize(
    ("edges", "message", "fix"),
    [
        ("ann,bob\neve,joe\n", "line 1: .*columns or of nodes", {"header": False}),
        ("a;b;1,250\n", "line 1: '1,250'.*`decimal`", {"decimal": ","}),
        ("a;b;1.250\n", "line 1: '1.250'.*`decimal`", {"decimal": "."}),
        ("a b 1\n\nb a 2\n", "line 3: .*2, but 1 at line 1", {"duplicates": "sum"}),
        ("1 2 1700000000\n", "line 1: .*may be a time", {"weight": "3"}),
        (b"a,b\nb,\xe9\n", "line 2: This is not UTF-8", {"encoding": "cp1252"}),
        ("a,b\n".encode("utf-16"), "line 1: This is not UTF-8", {"encoding": "utf-16"}),
        ("a,b,\nb,c,2\n", "line 1: '' .* not a weight", {"weight": False}),
        ("a,b,1\n# c\nb,c,x\n", "line 3: 'x' .* not a finite number", None),
        ("a,b,1\nb,c,inf\n", "line 2: 'inf' .* too large", None),
        ("a;b;0,5\nb;c;0.5\n", "line 1: '0,5' .* like -1234.5", None),
        ("a,b\n\nb,c\nd\n", "line 4: Expected 2 cells with commas", None),
        ("a,b\nb,c\nc,d,e\n", "line 3: Expected 2 cells", None),
        ("from,to\na,b,1\nb,c,1\n", "line 2: Expected 2 cells", None),
        ('a,b\nb,"c\nc,d\n', "line 2: A quotation mark", None),
        ("from,to,w\na,b,1\nTotal,,1\n", "line 3: .*the cell is empty", None),
        ("a,b\n#b,c\nc,d\n", "line 2: '#b' may be an id or start a comment", None),
        ("1\n2\n", "line 1: An edge needs two ids", None),
        (",a,b\na,0,1\nb,1,0\n", "adjacency matrix", None),
        ("0 1 0 0\n0 0 1 0\n0 0 0 1\n0 0 0 0\n", "adjacency matrix", None),
        ("0 2 0 1\n2 0 2 0\n0 2 0 1\n1 0 1 0\n", "adjacency matrix", None),
        ("0 1 2 3 4\n1 2 3 4 0\n", "two rows look like columns", None),
        ("from,to\n5,1.23457E+11\n", "line 2: .*rounded by a spreadsheet", None),
        ("i,j\na,b\nb,c\n", "line 1: .*columns or of nodes", {"header": True}),
        ("source,target\n", "no edges", None),
        ("# nothing\n", "no rows", None),
    ],
)
def test_a_broken_or_ambiguous_file_gets_its_name_line_and_cause(
    read, edges, message, fix
):
    with pytest.raises(gf.data.ReadError, match=r"edges\.csv.*" + message):
        read(edges)
    assert fix is None or read(edges, **fix).graph.num_edges


@pytest.mark.parametrize(
    ("edges", "message"),
    [
        ("a,Bob\na,bob\n", "'Bob', 'bob' look alike"),
        ("1,2\n3,4\n5,6\n7,n/a\n", "'n/a'"),
    ],
)
def test_suspect_ids_are_pointed_out(read, edges, message):
    with pytest.warns(UserWarning, match=message):
        read(edges)


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        ("id,x\n1,1\n2,1\n1,2\n", "line 4: '1' .* already the id at line 2"),
        (",id\n1,3\n2,3\n3,1\n", "line 3: '3' .* already the id at line 2"),
        ("id,x\n1,1\n2,about 3\n3,1\n", "line 3: 'about 3' in column 'x'"),
        ("id,x\n1,1\n2,1\n3,1\nTotal,3\n", "line 5: .*row of totals"),
        ("id,x\n1,1\n002,1\n3,1\n", "line 3: The edges spell '002' as 2"),
        ("id,x\n0,1\n1,1\n2,1\n", "count from 0, and those of the edges from 1"),
        ("id,x\na,1\nb,1\n", "No id in column 'id'"),
        ("id,label\n1,0.5\n", "line 2: '0.5' .* not a class"),
        ("id,split\n1,trian\n", "line 2: 'trian' .* not train"),
        ('id,note,x\n1,"a\nb",1\n2,c,?!\n', r"line 4: '\?!'"),
    ],
)
def test_a_broken_node_table(read, nodes, message):
    with pytest.raises(gf.data.ReadError, match=r"nodes\.csv.*" + message):
        read("1,2\n2,3\n", nodes)


@pytest.mark.parametrize(
    ("cells", "labels", "names"),
    [
        ("10 2 NA", [1, 0, -1], (2, 10)),
        ("1.0 -1 0", [1, -1, 0], (0, 1)),
        ("1 -1 1", [1, 0, 1], (-1, 1)),
        ("Cat NA cat", [0, -1, 0], ("Cat",)),
        ("EU NA AS", [1, 2, 0], ("AS", "EU", "NA")),
        ("u - -1", [0, -1, -1], ("u",)),
        ("+ - +", [0, 1, 0], ("+", "-")),
        ("1.1.1 1.1.2 1.1.1", [0, 1, 0], ("1.1.1", "1.1.2")),
        ("leaf node node", [0, 1, 1], ("leaf", "node")),
        ("Aa aa none", [0, 1, 2], ("Aa", "aa", "none")),
    ],
)
@pytest.mark.parametrize("header", ["", "Node,Class\n"])
def test_labels(read, header, cells, labels, names):
    rows = "".join(f"{k + 1},{cell}\n" for k, cell in enumerate(cells.split()))
    data = read("1,2\n2,3\n", header + rows)
    assert (data.labels.tolist(), data.class_names) == (labels, names)


def test_the_columns_of_a_node_table(read):
    nodes = """,id,name,x,y,member,class,label,split,day
0,70,a,1,2,yes,5,u,train,01.02.2020
1,71,b,3,4,no,6,v,Test,02.02.2020
2,72,c,5,6,no,6,v,,03.02.2020
"""
    data = read("a,b\nb,c\n", nodes)
    assert (data.node_ids, data.feature_names) == (list("abc"), ("x", "y", "member"))
    assert data.features.tolist() == [[1, 2, 1], [3, 4, 0], [5, 6, 0]]
    assert np.array(data.splits["given"])[:, 0].tolist() == [
        [1, 0, 0],
        [0] * 3,
        [0, 1, 0],
    ]
    chosen = read("70,71\n", nodes, label="member", features=["y"])
    assert (chosen.labels.tolist(), chosen.feature_names) == ([1, 0, 0], ("y",))


@pytest.mark.parametrize(
    "nodes",
    [
        ",paper,x,label\n1,3,5,u\n2,1,5,v\n3,2,6,u\n",
        "label,paper,x\nu,3,5\nv,1,5\nu,2,6\n",
        "Unnamed: 0,id,x,label\n1,3,5,u\n2,1,5,v\n3,2,6,u\n",
        "Id,Label,x,modularity_class\n3,3,5,0\n1,1,5,1\n2,2,6,0\n",
        "id,x,set,team\n3,5,train,u\n1,5,train,v\n2,6,test,u\n",
        "id,x,test_mask,ip,y_\n3,5,0,10.0.0.1,u\n1,5,0,10.0.0.2,v\n2,6,1,10.0.0.3,u\n",
        "0,1,2\n3,u,5\n1,v,5\n2,u,6\n",
    ],
)
def test_bookkeeping_is_not_taken_for_ids_labels_or_features(read, nodes):
    data = read("1,2\n2,3\n", nodes)
    assert (data.node_ids, data.labels.tolist()) == ([3, 1, 2], [0, 1, 0])
    assert data.features.tolist() == [[5], [5], [6]]


def test_a_column_named_id_wins_over_a_better_fit(read):
    data = read("1,2\n2,3\n", "id,rank\n3,1\n1,2\n9,3\n")
    assert data.node_ids == [3, 1, 9, 2]


def test_files_in_two_encodings_do_not_split_a_node(read):
    with pytest.raises(gf.data.ReadError, match="spell 'Zoë' as 'ZoÃ«'"):
        read("Zoë,b\nb,c\n", "id\nZoë\nb\nc\n".encode("cp1252"), encoding="cp1252")


def test_missing_features_are_never_made_up_unasked(read):
    edges, nodes = "a,b\nb,c\nc,d\n", "id,x,label\nc,1,u\nb,,v\na,4,u\n"
    data = read(edges, nodes)
    assert (data.node_ids, data.labels.tolist()) == (list("cbad"), [0, 1, 0, -1])
    assert_array_equal(data.features[:, 0], [1, np.nan, 4, np.nan])
    with pytest.raises(ValueError, match=r"'x' of node 'b' is nan.*`fill`"):
        data.require_features()
    assert read(edges, nodes, fill="mean").features[:, 0].tolist() == [1, 2.5, 4, 2.5]
    assert read(edges, nodes, fill="zero").features[:, 0].tolist() == [1, 0, 4, 0]


@pytest.mark.filterwarnings("ignore:.*look alike")
@given(
    st.lists(st.text("a7=+-@'\"#%,;| é`", min_size=1, max_size=4).map(str.strip)),
    st.booleans(),
)
def test_what_is_written_reads_back_and_holds_no_formula(
    tmp_path_factory, ids, directed
):
    ids = [*dict.fromkeys(["007", "NA", "=1+1", "# x", *filter(None, ids)])]
    g = nx.path_graph(ids, nx.DiGraph if directed else nx.Graph)
    g.edges["007", "NA"]["weight"] = -0.5
    before, folder = gf.data.read(g), tmp_path_factory.mktemp("written")
    x = np.arange(len(ids))
    gf.data.write(folder / "edges.csv", gf.data.edge_table(before))
    gf.data.write(folder / "nodes.csv", gf.data.node_table(before, x=x, label=ids))
    after = gf.data.read(folder / "edges.csv", folder / "nodes.csv")
    assert (after.node_ids, weights(after)) == (ids, weights(before))
    assert after.features[:, 0].tolist() == x.tolist()
    for row in csv.reader(io.StringIO((folder / "nodes.csv").read_text("utf-8"))):
        assert not any(cell.startswith(tuple("=+-@")) for cell in row)


def test_a_column_name_loses_its_apostrophe_too(tmp_path):
    table = pd.DataFrame({"source": ["a"], "target": ["b"], "-log p": [2.0]})
    gf.data.write(path := tmp_path / "a.csv", table)
    assert gf.data.read(path, weight="-log p").graph.edge_weights.tolist() == [2]


def test_write_replaces_nothing_unasked(tmp_path):
    gf.data.write(path := tmp_path / "a.csv", pd.DataFrame({"x": [1]}))
    with pytest.raises(FileExistsError, match="replace=True"):
        gf.data.write(path, pd.DataFrame({"x": [2]}))
    assert path.read_text() == "x\n1\n"


def test_gzip_and_the_limits(read, tmp_path, monkeypatch):
    packed = gzip.compress(EDGES.encode())
    assert weights(read(packed, name="edges.csv.GZ")) == WEIGHTS
    with pytest.raises(gf.data.ReadError, match="not a whole gzip file"):
        read(packed[:-9], name="edges.gz")
    with pytest.raises(gf.data.ReadError, match="over 500 times its size"):
        read(gzip.compress(b"1 2\n" * 2**20) * 4096, name="16-gigabytes.gz")
    monkeypatch.setattr(limits, "MAX_BYTES", 1000)
    with pytest.raises(gf.data.ReadError, match="1,004 bytes, and the limit is 1,000"):
        read("1 2\n" * 251)
    with pytest.raises(gf.data.ReadError, match="Unpacked, it takes at least 1,004"):
        read(gzip.compress(b"1 2\n" * 251), name="edges.gz")


def test_many_cells_are_numbered_exactly_even_if_hashes_collide(read, monkeypatch):
    monkeypatch.setattr(hashing, "_CHUNKS_PER_ROUND", 2)
    monkeypatch.setattr(hashing, "_CHUNK", 1500)
    draws = np.random.default_rng(0).zipf(1.1, 5000).tolist()
    cells = ["é" * (k % 13) + str(k % 3000) for k in draws] + ["", "a", "a\0"]
    chunks = [cells[:9], [], cells[9:2000], cells[2000:2500], cells[2500:]]
    codes, values = hashing.encode(pa.chunked_array(chunks)[1:])
    assert values.take(codes).to_pylist() == cells[1:]
    assert len(values) == len(set(cells[1:]))

    monkeypatch.setattr(names, "_MANY_CELLS", 0)
    assert weights(read(EDGES)) == WEIGHTS
    monkeypatch.setattr(hashing, "_signatures", lambda c: np.zeros((len(c), 2), "u8"))
    ends = "a name too long to be its own signature", "and another that is as long"
    assert weights(read("from,to\n" + ",".join(ends))) == {ends: 1}


@given(st.lists(st.text("a\0é", max_size=12), min_size=1), st.sampled_from(["", "né"]))
def test_cells_are_sorted_as_python_sorts_them(cells, prefix):
    cells = [prefix + cell for cell in cells]
    order = strings.sort_order(pa.array(["z", *cells], pa.large_string())[1:])
    assert [cells[k] for k in order] == sorted(cells)


@pytest.mark.parametrize("steps_in_python", [10**9, -1])
def test_only_plain_digits_are_natural_numbers(monkeypatch, steps_in_python):
    monkeypatch.setattr(loops, "_steps_left_in_python", steps_in_python)
    parse = lambda x: strings.natural_numbers(
        pa.chunked_array([["x", "0"], [], ["5", x]])[1:]
    )
    for value in 10, 2**31 - 1, 2**31, 2**63 - 1:
        assert parse(str(value)).tolist() == [0, 5, value]
    for cell in "", "07", "-1", "+1", " 1", "1.0", "0x1", "1:", "٣", 2**63, 2**64 + 1:
        assert parse(str(cell)) is None


@pytest.mark.parametrize("steps_in_python", [10**9, -1])
@pytest.mark.parametrize(
    ("top", "separator", "last", "is_quick"),
    [
        ("", ",", "", True),
        ("# Directed graph\ntarget source\n", " ", "0 999999999", True),
        ("who;whom\n", ";", "5;6\n", True),
        ("007,7\n", ",", "", False),
        ("", ",", "007,7\n", False),
        ("", ",", "1,4294967297\n", False),
        ("", ",", "\n1,-2\n", False),
        ("", ",", "1,", False),
        ("", ",", "1", False),
        ("", ",", "1,2,3\n", False),
        ("", ",", "1;2\n", False),
        ("# A long comment\n" * 30, ",", "", False),
    ],
)
def test_huge_tables_of_pairs_read_as_small_ones_do(
    read, monkeypatch, steps_in_python, top, separator, last, is_quick
):
    def outcome():
        try:
            data = read(text)
        except gf.data.ReadError as error:
            return str(error)
        return list(data.node_ids), data.graph.edges.tolist(), data.report

    ends = np.random.default_rng(0).zipf(1.5, (200, 2)) % 10**6 - 1
    text = top + "".join(f"{a}{separator}{b}\n" for a, b in ends) + last
    expected = outcome()
    monkeypatch.setattr(loops, "_steps_left_in_python", steps_in_python)
    for name in "_LEAST_BYTES", "_HEAD_BYTES", "_PIECE_BYTES":
        monkeypatch.setattr(pairs, name, 100)
    if is_quick:
        monkeypatch.delattr("graphflow.data.readers.edges.from_table")
    assert outcome() == expected


@pytest.mark.parametrize("first", ["p1,p2", "V0,V1"])
def test_a_first_row_that_may_number_the_columns_is_not_taken_for_an_edge(read, first):
    stem = first[0]
    edges = f"{first}\n{stem}10,{stem}11\n{stem}11,{stem}12\n"
    with pytest.raises(gf.data.ReadError, match=r"line 1: .*columns or of nodes"):
        read(edges)
    assert [read(edges, header=h).graph.num_edges for h in (True, False)] == [2, 3]
    assert read(edges.replace(first, f"{stem}4,{stem}7")).graph.num_edges == 3


@pytest.mark.parametrize(
    ("first", "ids", "outcome"),
    [
        ("n9,fish", "n1 n2", "node"),
        ("N9,FISH", "n1 n2", "node"),
        ("zed,cat", "ann bob", "node"),
        ("zed,fish", "ann bob", "names of columns, or a node without edges"),
        ("Zed,fish", "ann bob", "names of columns, or a node without edges"),
        ("zed,", "ann bob", "a title, or a node without edges"),
        ("Zed,", "ann bob", "a title, or a node without edges"),
        ("Zed,Fish", "ann bob", "names of columns, or a node without edges"),
        ("hub,fish", "n1 n2", "names of columns, or a node without edges"),
        ("hub,cat", "1 2", "names of columns, or a node without edges"),
        ("hub,7", "1 2", "names of columns, or a node without edges"),
        ("pet,breed", "1 2", "skipped"),
        ("country,2020", "1 2", "skipped"),
        ("pet,kind", "ann bob", "skipped"),
    ],
)
def test_an_isolated_first_node_is_not_taken_for_a_header(read, first, ids, outcome):
    a, b = ids.split()
    files = f"from,to\n{a},{b}\n", f"{first}\n{a},cat\n{b},cat\n"
    if outcome in ("node", "skipped"):
        isolated = first.split(",")[:1] * (outcome == "node")
        assert [*map(str, read(*files).node_ids)] == [*isolated, a, b]
    else:
        with pytest.raises(gf.data.ReadError, match=f"nodes.csv, line 1: .*{outcome}"):
            read(*files)


@pytest.mark.parametrize("top", ["", "person,friend\n", "Our club,\n\nwho,whom\n"])
def test_the_node_table_settles_whether_the_first_row_is_an_edge(read, top):
    nodes = "Our club\nage,member\n1,ann\n2,bob\n3,eve\n4,joe\n"
    data = read(top + "ann,bob\neve,joe\n", nodes)
    assert weights(data) == {("ann", "bob"): 1, ("eve", "joe"): 1}
    assert data.features[:, 0].tolist() == [1, 2, 3, 4]


@pytest.mark.parametrize(
    "text",
    [
        "Friends, spring term\nleft hand,right hand\n1,2\n2,30\n30,400\n",
        "| from | to |\n|---|--:|\n| 1 | 2 |\n| 2 | 30 |\n| 30 | 400 |\n",
    ],
)
def test_titles_and_rules_are_no_edges(read, text):
    assert weights(read(text)) == PATH


@pytest.mark.filterwarnings("ignore:.*Most ids are numbers")
@pytest.mark.parametrize("top", ["", "who,whom\n"])
def test_words_above_numbers_are_an_edge_if_one_ends_another(read, top):
    found = weights(read(top + "hub,root\n1,2\n2,3\n3,4\nhub,1\n"))
    assert len(found) == 5 and ("hub", "root") in found


def test_a_second_row_of_words_is_not_dropped(read):
    text = "who,whom\nhub,root\n1,2\n2,3\n"
    with pytest.raises(gf.data.ReadError, match=r"line 2: .* may be an edge"):
        read(text)
    assert read(text, header=True).graph.num_edges == 3


def test_long_ids_are_not_rounded_beside_an_exponent(read):
    assert read(f"1e+03,{10**17}\n5,{10**17 + 1}\n").graph.num_nodes == 4


def test_pairs_in_brackets_are_refused(read):
    with pytest.raises(gf.data.ReadError, match="line 1: The pairs are in brackets"):
        read("(1, 2)\n(2, 30)\n")


def test_columns_are_parsed_in_pieces(monkeypatch):
    monkeypatch.setattr(numbers, "_ROWS_AT_ONCE", 2)
    nodes = pd.DataFrame({"id": range(5), "a": np.arange(5) / 4, "b": [*"1234", "?"]})
    data = gf.data.read(pd.DataFrame({"source": [0], "target": [1]}), nodes)
    assert_array_equal(data.features.T, [nodes.a, [1, 2, 3, 4, np.nan]])
