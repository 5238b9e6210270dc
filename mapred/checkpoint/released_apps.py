"""The bundled apps as earlier releases had them, so that an upgrade does not refuse their checkpoints.

A restart refuses changed code. An upgrade changes the bundled apps, through no act of the user's, so for these files
it goes by the lineage of each point alone: a point whose functions are the same is used, and the others are redone.
"""

# When a bundled file first changes after a release, its released fingerprint goes here.
_REPLACED_FILES = {
    "1ca955afa7601815a27d8bca50fe6881": "components.py",
    "7fd10ce46048d117c4ef32cd7b4b93ad": "graphs.py",
    "a7a064027d66f41b67566a4fb7de35de": "kmeans.py",
    "07b15126338812360f23e8c59c732f4a": "pagerank.py",
    "1e98a402cc6c146a368e9c411e9172f6": "returns.py",
}


def without_replaced_code(facts: dict[str, str]) -> dict[str, str]:
    """Give a checkpoint's facts, less those about the code of bundled files that an upgrade has replaced."""
    return {name: value for name, value in facts.items() if value not in _REPLACED_FILES}
