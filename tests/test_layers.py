import ast
import subprocess
import sys

from helpers import ROOT

import rankfill as rf

LAYERS = [
    {"__main__"},
    {"cli"},
    {"__init__"},
    {"tables", "recommend", "panel"},
    {"estimators", "files", "report"},
    {"missingness"},
    {"solvers"},
    {"core"},
    {"kernels"},
]
DEPTH = {name: depth for depth, names in enumerate(LAYERS) for name in names}


def test_imports_point_down():
    package = ROOT / "src/rankfill"
    for path in package.rglob("*.py"):
        own = path.relative_to(package).parts[0].removesuffix(".py")
        for node in ast.walk(ast.parse(path.read_text())):
            modules = [alias.name for alias in node.names] if isinstance(node, ast.Import) else []
            if isinstance(node, ast.ImportFrom):
                assert node.level == 0, f"{path} has a relative import"
                modules = [node.module]
            for top, other, *_ in ([*module.split("."), "__init__"] for module in modules):
                assert top != "rankfill" or other == own or DEPTH[other] > DEPTH[own], f"{path} imports {other}"
                assert top != "numba" or own == "kernels", f"{path} imports numba"


def test_import_and_help_load_no_slow_library():
    program = """
import sys, rankfill, rankfill.cli
for words in ["--help"], ["impute", "--help"]:
    try:
        rankfill.cli.main(words)
    except SystemExit:
        pass
print({"numpy", "scipy", "numba", "sklearn", "pandas", "duckdb"} & set(sys.modules), file=sys.stderr)
"""
    run = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True)
    assert run.stderr.strip() == "set()"


def test_every_public_name_resolves():
    assert all(getattr(rf, name).__name__ == name for name in rf.__all__)
