"""write_seeds.py FOLDER TARGET...: writes what each seeds_*.py generates to FOLDER/TARGET/."""

import hashlib
import importlib
import sys
from pathlib import Path


def main(folder, *targets):
    unseeded = set(targets)
    for source in sorted(Path(__file__).parent.glob("seeds_*.py")):
        for target, files in importlib.import_module(source.stem).seeds().items():
            corpus = Path(folder, target)
            corpus.mkdir(parents=True, exist_ok=True)
            for content in files:
                (corpus / hashlib.sha1(content).hexdigest()).write_bytes(content)
                unseeded.discard(target)
    if unseeded:
        sys.exit(f"no seeds_*.py has seeds for {', '.join(sorted(unseeded))}")


if __name__ == "__main__":
    main(*sys.argv[1:])
