"""The models that tests/record_paddle_models/ recorded, by Paddle's major version and title."""

from tests.support import recorded

RECORDED = {major: recorded(f"paddle{major}_models.npz") for major in (2, 3)}


def saved(folder, major, title):
    arrays = RECORDED[major][title]
    suffix = "json" if major == 3 else "pdmodel"
    (folder / f"inference.{suffix}").write_bytes(arrays["program"].tobytes())
    if "weights" in arrays:
        (folder / "inference.pdiparams").write_bytes(arrays["weights"].tobytes())
    return folder


def cases(arrays):
    """Each is a feed, and Paddle's outputs."""
    found = {}
    for key, array in arrays.items():
        if key.count("/") == 2:
            case, side, name = key.split("/")
            found.setdefault(case, {"in": {}, "out": {}})[side][name] = array
    return [(case["in"], list(case["out"].values())) for case in found.values()]
