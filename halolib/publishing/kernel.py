"""Execute one page with papermill, in a kernel of this interpreter, and tidy what comes out."""

import json
import logging
import os
import re
import sys
import tempfile
import threading
from collections.abc import Callable
from html import escape
from pathlib import Path
from typing import Any

import papermill
from jupyter_client.kernelspec import KernelSpec
from jupyter_client.manager import AsyncKernelManager
from nbclient.exceptions import DeadKernelError

from halolib.publishing.pages import Notebook, Page, write_notebook

logging.getLogger("papermill").setLevel(logging.CRITICAL)  # `execute` reports failures itself

_THREAD_LIMITS = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "NUMBA_NUM_THREADS",
    "RAYON_NUM_THREADS",
    "LOKY_MAX_CPU_COUNT",
)


def _manager(scratch: Path, environment: dict[str, str], stop: threading.Event) -> type:
    """A kernel manager that ignores the user's kernelspecs, and gives up once `stop` is set."""
    spec = KernelSpec(
        argv=[sys.executable, "-m", "ipykernel_launcher", "-f", "{connection_file}"],
        env={name: value.replace("$", "$$") for name, value in environment.items()},
        language="python",
    )

    class Manager(AsyncKernelManager):
        kernel_spec = spec

        def __init__(self, **options: Any) -> None:
            if os.name == "posix":  # private sockets: kernels cannot race for a port
                options |= {"transport": "ipc", "ip": str(scratch / "kernel")}
            super().__init__(**options)

        async def _async_is_alive(self) -> bool:  # the client polls this while a cell runs
            if stop.is_set() and self.provisioner and self.has_kernel:
                await self.provisioner.kill()
            return await super()._async_is_alive()

    return Manager


def execute(
    page: Page, results: Path, threads: int, on_cell: Callable[[], object], stop: threading.Event
) -> Notebook:
    """Execute `page` in the working directory, writing its result tables to `results`.

    `on_cell` is called after each code cell. Setting `stop` ends the kernel within a second.
    """
    with tempfile.TemporaryDirectory(prefix="halolib-") as temporary:
        scratch = Path(temporary)
        environment = {name: os.environ.get(name, str(threads)) for name in _THREAD_LIMITS} | {
            "HALOLIB_RESULTS": str(results.resolve()),
            "HALOLIB_PARAMETERS": json.dumps({"chapter": page.path.stem} | page.values),
            "IPYTHONDIR": temporary,  # no start-up files, and no history shared between kernels
            "MPLBACKEND": "module://matplotlib_inline.backend_inline",
            "TQDM_DISABLE": "1",
        }
        write_notebook(page.notebook(), scratch / "page.ipynb")
        try:
            executed = papermill.execute_notebook(
                scratch / "page.ipynb",
                None,
                kernel_name="python3",
                language="python",
                progress_bar=False,
                request_save_on_cell_execute=False,
                kernel_manager_class=_manager(scratch, environment, stop),
                on_cell_executed=lambda **_: on_cell(),
                shutdown_kernel="immediate",
            )
        except papermill.PapermillExecutionError as error:
            raise ChildProcessError(_failure(page, error)) from None
        except DeadKernelError:
            raise ChildProcessError(f"{page.name}: Python died. Did memory run out?") from None
    return _tidy(executed)


def _failure(page: Page, error: papermill.PapermillExecutionError) -> str:
    where = f"{page.name} failed in cell {error.cell_index + 1}"
    if error.ename in ("InputError", "DownloadError"):
        return f"{where}: {error.evalue}"
    if error.ename == "TypeError" and "unexpected keyword argument" in error.evalue:
        return f"{where}: {error.evalue}. Check the names in the options that you gave."
    traceback = re.sub(r"\x1b\[[0-9;]*m", "", "\n".join(error.traceback))
    return f"{where} with {error.ename}: {error.evalue}\n\n{error.source}\n\n{traceback}"


def _tidy(notebook: Notebook) -> Notebook:
    """Drop paths, times and standard error, but turn each HalolibWarning into a note."""
    notebook["metadata"].pop("papermill", None)
    notes = notebook["metadata"]["notes"] = []
    for cell in notebook["cells"]:
        for key in ("papermill", "execution"):
            cell["metadata"].pop(key, None)
        if cell["cell_type"] != "code":
            continue
        outputs, cell["outputs"] = cell["outputs"], []
        for output in outputs:
            if output.get("name") != "stderr":
                cell["outputs"].append(output)
                continue
            for note in re.findall(r"HalolibWarning: (.*)", output["text"]):
                if note not in notes:
                    notes.append(note)
                    html = f'<p class="hl-note mathjax_ignore"><b>Note.</b> {escape(note)}</p>'
                    data = {"text/html": html, "text/plain": note}
                    cell["outputs"].append(
                        {"output_type": "display_data", "data": data, "metadata": {}}
                    )
    return notebook
