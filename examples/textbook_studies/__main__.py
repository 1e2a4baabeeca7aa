import sys

from . import STUDIES
from .figures import LEGEND, report


def main(words):
    chosen = [
        (source, study)
        for source, studies in STUDIES.items()
        for study in studies
        if not words or any(word.lower() in study.__name__ for word in words)
    ]
    if not chosen:
        sys.exit(f"the studies are {', '.join(study.__name__ for studies in STUDIES.values() for study in studies)}")
    print(LEGEND)
    for source, study in chosen:
        print(f"\n\n{report(source, study)}", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
