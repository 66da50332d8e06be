"""`make test-pip`: installs the package as a user would, into an environment that has only what pip gives it.

Each way is the wheel, the source archive, or a git URL of this checkout's last commit. The last two build everything.
"""

import os
import sys
import tempfile
from pathlib import Path

from harness import BUILD, ROOT, execute
from install.documents import follow


def main(ways: list[str]) -> None:
    sources = {
        "wheel": max(BUILD.glob("dist/*.whl"), key=os.path.getmtime).as_uri(),
        "archive": max(BUILD.glob("dist/heddle_lang-*.tar.gz"), key=os.path.getmtime).as_uri(),
        "git": f"git+{ROOT.as_uri()}@{execute('git', 'rev-parse', 'HEAD', cwd=ROOT).strip()}",
    }
    del os.environ["HEDDLE_BUILD"], os.environ["PYTHONPATH"]
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        execute(sys.executable, "-m", "venv", "venv")
        programs = Path(folder, "venv/bin")
        for way in ways or sources:
            execute(programs / "pip", "install", "torch", sources[way])
            env = {"PATH": str(programs), "HEDDLE_CACHE": way}
            ran = sum(
                follow(ROOT / page, {"python": ["python", "-c"]}, env) for page in ("README.md", "docs/python.md")
            )
            print(f"{way}: {ran} examples work with {execute('heddle', '--version', env=env).strip()}", flush=True)
            execute(programs / "pip", "uninstall", "-y", "heddle-lang")


if __name__ == "__main__":
    main(sys.argv[1:])
