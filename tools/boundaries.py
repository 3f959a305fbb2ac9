"""Check two boundaries of the package that no linter knows. `make lint` runs this on recsys_spark/.

- Only a few files may use the SparkContext, RDDs, the JVM or PySpark's private names. Spark Connect has none
  of them, and any release of Spark may change the private ones.
- Only the command line may spell a `--flag`. The library uses `errors.option`, which gives a Python caller
  the keyword instead.
"""

import ast
import re
import sys
from collections.abc import Iterator
from pathlib import Path

MAY_USE_THE_JVM = ("engine/classic/", "store/hadoop.py", "store/sql_tables/jvm.py", "linalg/row_matrix.py")
MAY_SPELL_FLAGS = ("cli/", "errors.py")

CLASSIC_NAME = re.compile(r"[sS]parkContext|rdd|\w*RDD\w*|_jvm|_jdf|_jsc|_jsparkSession|java_exception")
CLASSIC_MODULE = re.compile(
    r"pyspark\.(context|core|java_gateway|mllib|rdd|serializers|sql\.classic|sql\.pandas)\b|pyspark.*\._"
    r"|py4j(?!\.protocol\.\w+Error$)"
)
# The private names of other libraries that are not Spark's internals, by the paths that may use them.
PRIVATE_NAMES = {
    "": {"_asdict", "_fields", "_replace", "_repr_html_"},  # public, despite their spelling
    "ml.py": {"_copyValues", "_dummy", "_set", "_setDefault"},  # pyspark.ml's protocol for subclasses
    "kernels/compiling.py": {"_cache", "_cache_file", "_data_name", "_source_stamp"},  # Numba's
}
FLAG = re.compile(r"(?<![\w-])(?<!var\()--[a-z][a-z-]*")  # but not a variable of CSS
SPARK_SUBMIT_FLAGS = {
    *("--archives", "--conf", "--driver-memory", "--executor-memory"),
    *("--jars", "--master", "--packages", "--py-files"),
}


def violations(package: Path) -> Iterator[str]:
    """Each breach of a boundary, as `file:line: reason`."""
    files = {file.relative_to(package).as_posix(): file for file in sorted(package.rglob("*.py"))}
    nodes = {path: list(ast.walk(ast.parse(file.read_bytes()))) for path, file in files.items()}
    portable = [path for path in files if not path.startswith(MAY_USE_THE_JVM)]
    ours = {name for path in portable for name in _defined(nodes[path])}
    for path in files:
        known = ours.union(*(names for start, names in PRIVATE_NAMES.items() if path.startswith(start)))
        for node in nodes[path]:
            reasons = [
                *(_spark_internals(node, known) if path in portable else ()),
                *(() if path.startswith(MAY_SPELL_FLAGS) else _flags(node)),
            ]
            yield from (f"{files[path]}:{node.lineno}: {reason}" for reason in reasons)


def _defined(nodes: list[ast.AST]) -> Iterator[str]:
    """The names that a module defines. Any other private name that is used belongs to a library."""
    for node in nodes:
        match node:
            case (
                ast.FunctionDef(name=name)
                | ast.ClassDef(name=name)
                | ast.Name(id=name, ctx=ast.Store())
                | ast.Attribute(value=ast.Name("self"), attr=name, ctx=ast.Store())
            ):
                yield name


def _spark_internals(node: ast.AST, known: set[str]) -> Iterator[str]:
    names = []
    match node:
        case ast.Import(names=aliases):
            names = [alias.name for alias in aliases]
        case ast.ImportFrom(module=module, names=aliases):
            names = [f"{module}.{alias.name}" for alias in aliases]
        case (
            ast.Attribute(attr=name)
            | ast.Call(
                func=ast.Name("getattr" | "hasattr" | "setattr"), args=[_, ast.Constant(str(name)), *_]
            )
        ):
            names = [name]
    for name in names:
        is_private = re.fullmatch(r"_[A-Za-z]\w*", name) and name not in known
        if is_private or CLASSIC_MODULE.match(name) or CLASSIC_NAME.fullmatch(name.rpartition(".")[2]):
            yield f"{name} is private, or needs classic Spark. Only {', '.join(MAY_USE_THE_JVM)} may use it."


def _flags(node: ast.AST) -> Iterator[str]:
    if isinstance(node, ast.Constant) and isinstance(node.value, str):
        for flag in FLAG.findall(node.value):
            if flag not in SPARK_SUBMIT_FLAGS:
                yield f"{flag} means nothing to a Python caller. Use errors.option."


if __name__ == "__main__":
    sys.exit("\n".join(violations(Path(sys.argv[1]))) or 0)
