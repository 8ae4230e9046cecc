"""Fail unless what is installed as editable imports from inside the workspace.

The arguments are the workspace's root and the checkouts that it was made from.
"""
import importlib.metadata
import importlib.util
import json
import os
import sys

root, checkouts = sys.argv[1], sys.argv[2:]


def within(directory, path):
    return (os.path.realpath(path) + os.sep).startswith(directory + os.sep)


def leads_back(path):
    return not within(root, path) and any(within(c, path) for c in checkouts)


faults = ["sys.path has " + path for path in sys.path if leads_back(path)]
if not within(root, sys.prefix):
    faults.append("the environment is " + sys.prefix)
for dist in importlib.metadata.distributions():
    origin = json.loads(dist.read_text("direct_url.json") or "{}")
    if not origin.get("dir_info", {}).get("editable"):
        continue
    for name in (dist.read_text("top_level.txt") or "").split():
        spec = importlib.util.find_spec(name)
        if spec is None:
            # The list was made at install time, perhaps on another commit.
            print(name, "is installed as editable, but is not in this tree")
            continue
        for location in spec.submodule_search_locations or [spec.origin]:
            (faults.append if leads_back(location) else print)(f"{name} imports from {location}")
sys.exit("\n".join(faults) or None)
