"""Carries the project's own modules from the build into each instance.

A component is a snapshot of the interpreter, with no files to import from. So libraries are
imported during the build. The project's modules are only compiled then, and run in each instance,
so that their top level sees the pipeline's config and draws its own random numbers.
"""

import ast
import importlib
import importlib.util
import sys
from collections.abc import Iterator
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import CodeType, ModuleType


class Project(MetaPathFinder, Loader):
    def __init__(self, root: Path) -> None:
        self._root = root
        self._code: dict[str, CodeType] = {}
        self._packages: set[str] = set()

    def add(self, name: str) -> None:
        """Makes a module and all that it imports, even within functions, available later."""
        if name in self._code:
            return
        top = self._root / name.partition(".")[0]
        is_own = top.with_suffix(".py").is_file() or any(top.glob("*.py"))
        if not is_own:
            importlib.import_module(name)
            return

        path = self._root.joinpath(*name.split("."))
        parent = name.rpartition(".")[0]
        if path.with_suffix(".py").is_file():
            file, package = path.with_suffix(".py"), parent
        elif path.is_dir():
            file, package = path / "__init__.py", name
            self._packages.add(name)
        else:
            raise ModuleNotFoundError(f"No module named {name!r}")
        shown = str(file.relative_to(self._root))
        tree = ast.parse(file.read_bytes() if file.is_file() else b"", shown)
        self._code[name] = compile(tree, shown, "exec")
        if parent:
            self.add(parent)
        for imported, required in _imports(tree, package):
            try:
                self.add(imported)
            except ImportError:
                if required:
                    raise

    def find_spec(
        self, fullname: str, path: object = None, target: object = None
    ) -> ModuleSpec | None:
        if fullname not in self._code:
            return None
        return ModuleSpec(fullname, self, is_package=fullname in self._packages)

    def exec_module(self, module: ModuleType) -> None:
        exec(self._code[module.__name__], module.__dict__)  # noqa: S102


def _imports(tree: ast.Module, package: str) -> Iterator[tuple[str, bool]]:
    """Each module that may be imported, and whether it surely is."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from ((alias.name, node in tree.body) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            relative = "." * node.level + (node.module or "")
            base = importlib.util.resolve_name(relative, package)
            yield base, node in tree.body
            yield from ((f"{base}.{alias.name}", False) for alias in node.names)


def prepare(name: str) -> None:
    """Call during the build. After it, `name` can be imported without its file."""
    root = next(Path(d) for d in sys.path if Path(d, f"{name}.py").is_file())
    project = Project(root)
    project.add(name)
    sys.meta_path.insert(0, project)
