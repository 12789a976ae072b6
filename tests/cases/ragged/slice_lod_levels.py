from tests.cases.ragged._lod import BAD_LODS, LOD, flat
from tests.support import DATA, Case, json_lines


def levels(begin, end):
    return {"level_begin": begin, "level_end": end}


CASES = [
    Case("finest", LOD, flat([[0, 2, 5, 9]]), levels(1, 2)),
    Case(
        "shared slice",
        flat([[2**40, 2**41], [2**40, 2**40, 2**41]]),
        flat([[2**40, 2**41]]),
        levels(0, 1),
    ),
    Case("no sequences", flat([[0], [0]]), flat([[0]]), levels(1, 2)),
    Case("deepest", flat([[0, 1]] * 64), flat([[0, 1]] * 64), levels(0, 64)),
    Case("negative begin", LOD, "level_begin is -1, but must not be negative", levels(-1, 1)),
    Case(
        "no level kept",
        LOD,
        "level_end is 1, but must exceed level_begin, which is 1",
        levels(1, 1),
    ),
    Case(
        "past the end",
        LOD,
        "level_end is 3, but lod has 2 levels",
        levels(0, 3),
        check="level_end must not exceed the number of levels",
    ),
    Case(
        "far past the end",
        LOD,
        f"level_end is {2**63 - 1}, but lod has 2 levels",
        levels(0, 2**63 - 1),
        check="level_end must not exceed the number of levels",
    ),
    Case("no end", LOD, "attribute level_end is required", {"level_begin": 0}),
    *(
        Case(name, lod, message, levels(0, 1), check=check)
        for name, (lod, message, check) in BAD_LODS.items()
    ),
    *(
        Case(
            f"paddle {line}",
            flat(c["lod"]),
            flat(c["result"]),
            levels(c["level_begin"], c["level_end"]),
            is_bulk=True,
        )
        for line, c in enumerate(json_lines(DATA / "slice_lod.jsonl"))
        if "level_begin" in c
    ),
]
