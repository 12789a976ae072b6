from tests.cases.ragged._lod import BAD_LODS, LOD, flat
from tests.support import DATA, Case, i64, json_lines

# Empty sequences at both levels: first, on a boundary, and last.
GAPS = flat([[0, 0, 3, 3, 5], [0, 0, 3, 3, 3, 5, 5]])


def case(name, lod, begin, end, expected, rows=None, check=None, is_bulk=False, **attributes):
    outputs = expected if isinstance(expected, str) else [*flat(expected), i64(rows)]
    return Case(
        name, [*lod, i64(begin), i64(end)], outputs, attributes, check=check, is_bulk=is_bulk
    )


CASES = [
    case("rebased", LOD, 1, 2, [[0, 4], [0, 4]], [5, 9]),
    case("shared", LOD, 1, 3, [[2, 5, 9]], [2, 9], level=1, tensor_shared=1),
    case("of a shared slice", flat([[2, 5, 9]]), 1, 2, [[0, 4]], [5, 9]),
    case("nothing", LOD, 1, 1, [[0], [0]], [5, 5]),
    case("nothing at the end", GAPS, 4, 4, [[0], [0]], [5, 5]),
    case("no sequences", flat([[0]]), 0, 0, [[0]], [0, 0]),
    case("an empty sequence", GAPS, 0, 1, [[0, 0], [0]], [0, 0]),
    case("before a boundary", GAPS, 0, 2, [[0, 0, 3], [0, 0, 3]], [0, 3]),
    case("after a boundary", GAPS, 2, 4, [[0, 0, 2], [0, 0, 0, 2, 2]], [3, 5]),
    case(
        "huge offsets",
        flat([[0, 2**62, 2**63 - 1]] * 2),
        1,
        2,
        [[0, 2**62 - 1]] * 2,
        [2**62, 2**63 - 1],
    ),
    case(
        "negative begin",
        LOD,
        -1,
        1,
        "begin is -1, but must not be negative",
        check="0 <= begin <= end <= sequences must hold",
    ),
    case(
        "backwards",
        LOD,
        2,
        1,
        "end is 1, but must not fall below begin, which is 2",
        check="0 <= begin <= end <= sequences must hold",
    ),
    case(
        "past the end",
        LOD,
        0,
        3,
        "end is 3, but level 0 has 2 sequences",
        check="0 <= begin <= end <= sequences must hold",
    ),
    case(
        "vector begin",
        LOD,
        [0],
        1,
        "begin has shape [1], but must have rank 0",
        check="begin must have rank 0",
    ),
    case(
        "no such level",
        LOD,
        0,
        1,
        "level is 2, but lod has 2 levels",
        level=2,
        check="level must be below the number of levels",
    ),
    case("negative level", LOD, 0, 1, "level is -1, but must not be negative", level=-1),
    case(
        "tensor_shared of 2", LOD, 0, 1, "tensor_shared is 2, but must be 0 or 1", tensor_shared=2
    ),
    *(
        case(name, lod, 0, 0, message, check=check)
        for name, (lod, message, check) in BAD_LODS.items()
    ),
]
for line, c in enumerate(json_lines(DATA / "slice_lod.jsonl")):
    if "level" in c:
        begin, end, offsets = c["elem_begin"], c["elem_end"], c["lod"][c["level"]]
        _, not_nested, check = BAD_LODS["not nested"]
        CASES.append(
            case(
                f"paddle {line}",
                flat(c["lod"]),
                begin,
                end,
                c["result"] or not_nested,
                [offsets[begin], offsets[end]],
                check=None if c["result"] else check,
                is_bulk=True,
                level=c["level"],
                tensor_shared=int(c["tensor_shared"]),
            )
        )
