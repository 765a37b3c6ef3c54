"""Execute pages with papermill, in kernels of this interpreter, and tidy what comes out."""

import json
import logging
import os
import re
import sys
import tempfile
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from html import escape
from pathlib import Path
from queue import Empty
from typing import Any

from halolib.publishing.drawer import Drawer
from halolib.publishing.pages import Notebook, Page, tagged, write_notebook

logging.getLogger("papermill").setLevel(logging.CRITICAL)  # `execute` reports failures itself

_THREAD_LIMITS = ("NUMBA_NUM_THREADS", "RAYON_NUM_THREADS", "LOKY_MAX_CPU_COUNT")
#: The matrices are small, and these libraries' idle threads would spin on cores that ours need.
_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")

# Imports and drawing make millions of objects that live on, and by default Python searches them
# for garbage again and again. Nobody types in this kernel, so it needs no debugger or completer.
_LAUNCHER = """\
import gc, sys
gc.set_threshold(100_000)
sys.modules["debugpy"] = sys.modules["jedi"] = None
from ipykernel.kernelapp import launch_new_instance
launch_new_instance()
"""
_UNSUITED = "This solution does not suit this run ({})."


class PageError(ChildProcessError):
    """A page did not finish. `kind` names the exception that its cell raised, if one did."""

    def __init__(self, message: str, kind: str = "") -> None:
        super().__init__(message)
        self.kind = kind


@dataclass
class Kernels:
    """Executes pages, each in a kernel of its own that has this many `threads`.

    None leaves that to each library. A kernel with more than one has a core to spare, on which a
    `Drawer` renders its figures.
    """

    threads: int | None
    _managers: list[Any] = field(default_factory=list)
    _stopped: bool = False

    def stop(self) -> None:
        """End the kernels that are running, and start no more."""
        from jupyter_core.utils import run_sync

        self._stopped = True
        for manager in self._managers:
            if manager.provisioner is not None:
                run_sync(manager.provisioner.kill)()

    def execute(self, page: Page, results: Path, on_cell: Callable[[], object]) -> Notebook:
        """Execute `page` in the working directory, writing its result tables to `results`.

        `on_cell` is called after each code cell.
        """
        drawer: Drawer | None = None

        def before_cell(**_: Any) -> None:
            if self._stopped:
                raise PageError(f"{page.name} was stopped.")

        def after_cell(cell: dict[str, Any], **_: Any) -> None:
            if tagged(cell, "solution") and not page.strict:
                _excuse(cell)
            if drawer:
                drawer.begin(cell)
            on_cell()

        before_cell()
        with tempfile.TemporaryDirectory(prefix="halolib-") as temporary, ExitStack() as at_end:
            scratch = Path(temporary)
            write_notebook(page.notebook(), scratch / "page.ipynb")
            environment = self._environment(page, results, scratch)
            manager = self._started(scratch, environment, at_end)  # ready once papermill has loaded
            import papermill
            from nbclient.exceptions import DeadKernelError

            if environment["HALOLIB_DRAWINGS"]:
                drawer = at_end.enter_context(Drawer(environment))
                at_end.callback(drawer.kill)
            try:
                executed = papermill.execute_notebook(
                    scratch / "page.ipynb",
                    None,
                    kernel_name="python3",
                    language="python",
                    progress_bar=False,
                    request_save_on_cell_execute=False,
                    km=manager,
                    on_cell_start=before_cell,
                    on_cell_executed=after_cell,
                )
            except papermill.PapermillExecutionError as error:
                raise PageError(_failure(page, error), error.ename) from None
            except DeadKernelError:
                raise PageError(f"{page.name}: Python died. Did memory run out?") from None
            if drawer:
                _add_figures(executed, page, drawer)
        _tidy(executed)
        _raise_lead(executed)
        return executed

    def _environment(self, page: Page, results: Path, scratch: Path) -> dict[str, str]:
        limits = dict.fromkeys(_THREAD_LIMITS, str(self.threads)) if self.threads else {}
        defaults = _ONE_THREAD | limits
        spare_core = (self.threads or os.cpu_count() or 1) > 1
        return {name: os.environ.get(name, value) for name, value in defaults.items()} | {
            "HALOLIB_RESULTS": str(results.resolve()),
            "HALOLIB_PARAMETERS": json.dumps({"chapter": page.path.stem} | page.values),
            "HALOLIB_DRAWINGS": str(scratch) if spare_core else "",
            "HALOLIB_STRICT": "1" if page.strict else "",
            "IPYTHONDIR": str(scratch),  # no start-up files, and no history shared between kernels
            "MPLBACKEND": "module://matplotlib_inline.backend_inline",
            "TQDM_DISABLE": "1",
        }

    def _started(self, scratch: Path, environment: dict[str, str], at_end: ExitStack) -> Any:
        """The manager of a new kernel, which ignores the user's kernelspecs and stops `at_end`."""
        from jupyter_client.asynchronous import AsyncKernelClient
        from jupyter_client.kernelspec import KernelSpec
        from jupyter_client.manager import AsyncKernelManager
        from jupyter_core.utils import run_sync

        options = ["-f", "{connection_file}", "--HistoryManager.enabled=False"]

        class Client(AsyncKernelClient):
            async def wait_for_ready(self, timeout: float | None = None) -> None:
                """Wait for an answer on both channels. Jupyter's own then waits for silence too."""
                while await self.is_alive():
                    self.kernel_info()
                    with suppress(Empty):
                        await self.get_shell_msg(timeout=1)
                        await self.get_iopub_msg(timeout=0.2)
                        return
                raise PageError("Python died before it could run the page.")

        class Manager(AsyncKernelManager):
            kernel_spec = KernelSpec(
                argv=[sys.executable, "-P", "-c", _LAUNCHER, *options],
                env={name: value.replace("$", "$$") for name, value in environment.items()},
                language="python",
            )

            def client(self, **settings: Any) -> Any:
                client = super().client(**settings)
                at_end.callback(client.stop_channels)
                return client

        # With private sockets, kernels cannot race for a port.
        sockets = {"transport": "ipc", "ip": str(scratch / "kernel")} if os.name == "posix" else {}
        manager = Manager(client_factory=Client, **sockets)
        self._managers.append(manager)
        run_sync(manager.start_kernel)()
        at_end.callback(run_sync(manager.shutdown_kernel), now=True)
        return manager


def _note(text: str) -> Any:
    from nbformat.v4 import new_output

    html = f'<p class="hl-note mathjax_ignore"><b>Note.</b> {escape(text)}</p>'
    return new_output("display_data", {"text/html": html, "text/plain": text})


def _excuse(solution: dict[str, Any]) -> None:
    """Let a page go on after a solution that does not suit a reader's data or parameters."""
    for index, output in enumerate(solution["outputs"]):
        if output["output_type"] == "error":
            reason = f"{output['ename']}: {output['evalue']}"
            solution["outputs"][index] = _note(_UNSUITED.format(reason))
            solution["metadata"]["tags"].append("raises-exception")


def _add_figures(notebook: Notebook, page: Page, drawer: Drawer) -> None:
    """Wait for the figures. One that cannot be drawn counts as an error in its cell."""
    for number, cell in enumerate(notebook["cells"], 1):
        for index, output in enumerate(cell.get("outputs", [])):
            if reason := drawer.fill(output):
                if page.strict or not tagged(cell, "solution"):
                    raise PageError(f"{page.name} failed to draw in cell {number}: {reason}")
                cell["outputs"][index] = _note(_UNSUITED.format(reason))


def _failure(page: Page, error: Any) -> str:
    """What to tell the user of papermill's `error`."""
    where = f"{page.name} failed in cell {error.cell_index + 1}"
    if error.ename in ("InputError", "DownloadError", "FalseStatementError"):
        return f"{where}: {error.evalue}"
    mappings = [name for name, value in page.changed.items() if isinstance(value, dict)]
    if error.ename == "TypeError" and mappings and not page.strict:
        return f"{where}: {error.evalue}. Check the names and values in {' and '.join(mappings)}."
    traceback = re.sub(r"\x1b\[[0-9;]*m", "", "\n".join(error.traceback))
    return f"{where} with {error.ename}: {error.evalue}\n\n{error.source}\n\n{traceback}"


def _tidy(notebook: Notebook) -> None:
    """Drop paths, times and standard error, but turn each HalolibWarning into a note.

    The notes are also listed in the metadata, for the console, unless an exercise caused them.
    """
    notebook["metadata"].pop("papermill", None)
    notebook["metadata"]["notes"] = []
    for cell in notebook["cells"]:
        for key in ("papermill", "execution"):
            cell["metadata"].pop(key, None)
        if cell["cell_type"] != "code":
            continue
        notes = notebook["metadata"]["notes"]
        if tagged(cell, "solution"):
            notes = list(notes)
        kept = []
        for output in cell["outputs"]:
            if output.get("name") != "stderr":
                kept.append(output)
                continue
            for note in re.findall(r"HalolibWarning: (.*)", output["text"]):
                if note not in notes:
                    notes.append(note)
                    kept.append(_note(note))
        cell["outputs"] = kept


def _is_lead(output: dict[str, Any]) -> bool:
    return output.get("data", {}).get("text/html", "").startswith('<div class="hl-say hl-lead">')


def _raise_lead(notebook: Notebook) -> None:
    """Move what `plots.lead` displayed to a cell of its own, under the title."""
    from nbformat.v4 import new_code_cell, new_markdown_cell

    cells = notebook["cells"]
    leads: list[dict[str, Any]] = []
    for cell in cells:
        if cell["cell_type"] == "code":
            leads += filter(_is_lead, cell["outputs"])
            cell["outputs"] = [output for output in cell["outputs"] if not _is_lead(output)]
    if leads:
        title, _, opening = cells[0]["source"].partition("\n")
        cells[0]["source"] = opening.lstrip("\n")
        folded = {"tags": ["remove-input"], "jupyter": {"source_hidden": True}}
        cells.insert(0, new_markdown_cell(title, id="title"))
        cells.insert(1, new_code_cell("# The result", id="lead", metadata=folded, outputs=leads))
