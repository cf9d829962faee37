"""The rooms: imports run one way, and folders stay small."""

import ast
from graphlib import TopologicalSorter
from importlib.util import resolve_name
from pathlib import Path

import sksrt

ROOT = Path(sksrt.__file__).parent
ESTIMATORS = ["_base", "_classifier_base", "_classifier", "_density", "_detector", "_segmenter"]
ROOMS = ["quadtree", "structure", "emissions", "chart", "grammar", "learning", "growth"]
LEVELS = {name: level for level, name in enumerate(ROOMS, 1)}
LEVELS |= dict.fromkeys(ESTIMATORS, 10) | {"plotting": 11, "datasets": 11, "": 12}
KEPT_APART = {"chart": {"emissions"}, **{room: {"quadtree"} for room in ("structure", "grammar")}}


def imports():
    paths = {
        ".".join(path.relative_to(ROOT.parent).with_suffix("").parts): path
        for path in ROOT.rglob("*.py")
    }
    modules = {name.removesuffix(".__init__") for name in paths}
    graph = {}
    for name, path in paths.items():
        found = graph[name.removesuffix(".__init__")] = set()
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.ImportFrom) and node.level:
                source = resolve_name(
                    "." * node.level + (node.module or ""), name.rpartition(".")[0]
                )
                members = (f"{source}.{alias.name}" for alias in node.names)
                found.update(member if member in modules else source for member in members)
    return graph


def room(module):
    return [*module.split("."), ""][1]


def test_imports_have_no_cycle():
    graph = imports()
    assert set(TopologicalSorter(graph).static_order()) == set(graph)


def test_imports_run_down_the_rooms():
    for module, sources in imports().items():
        for source in sources:
            assert LEVELS.get(room(source), 0) <= LEVELS.get(room(module), 0), (module, source)
            assert room(source) not in KEPT_APART.get(room(module), ()), (module, source)


def test_no_folder_has_more_than_twenty_modules():
    assert max(len(list(path.parent.glob("*.py"))) for path in ROOT.rglob("__init__.py")) <= 20
