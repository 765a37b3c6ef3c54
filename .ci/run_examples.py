"""Run every example of the README and the written pages: python .ci/run_examples.py [PAGE...]

Each page gets an empty folder with a copy of data/examples. Its Python blocks run in order in one
process, and then each `halolib` command of its shell blocks. A block that follows a comment
``<!-- not run: REASON -->`` is left out, and listed.
"""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

CHECKOUT = Path(__file__).parents[1]
BLOCK = re.compile(r"(?:<!-- not run: ([^>]*?) -->\s*)?^```(python|bash)\n(.*?)^```", re.S | re.M)


def commands(page: Path, folder: Path) -> list[list[str]]:
    """What to run for a page. A whole build is left to its own step of `.ci/run`."""
    python, shell = [], []
    for reason, language, code in BLOCK.findall(page.read_text("utf-8")):
        if reason:
            print(f"{page.name}: one example is not run: {reason}")
        elif language == "python":
            python.append(code)
        else:
            lines = code.replace("\\\n", " ").splitlines()
            shell += [line for line in lines if re.match(r"halolib (?!build)", line)]
    script = folder / "examples.py"
    script.write_text("\n".join(python), "utf-8")
    return [[sys.executable, str(script)], *(["bash", "-c", line] for line in shell)]


def check(page: Path) -> str:
    """The first failure among a page's examples, or nothing."""
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = os.environ | {"PATH": path, "MPLBACKEND": "agg"}
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        shutil.copytree(CHECKOUT / "data" / "examples", folder / "data" / "examples")
        for command in commands(page, folder):
            result = subprocess.run(
                command, cwd=folder, env=environment, capture_output=True, text=True
            )
            if result.returncode:
                return f"{page.name}: {command[-1]}\n{result.stderr[-2000:]}"
    return ""


def main() -> None:
    every_page = [CHECKOUT / "README.md", *sorted((CHECKOUT / "book").rglob("*.md"))]
    pages = [Path(name) for name in sys.argv[1:]] or every_page
    with ThreadPoolExecutor(2) as pool:
        failures = [failure for failure in pool.map(check, pages) if failure]
    if failures:
        sys.exit("\n\n".join(failures))
    print(f"The examples of {len(pages)} pages ran.")


if __name__ == "__main__":
    main()
