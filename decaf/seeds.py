"""Independent random streams from one seed."""

import hashlib


def derive_seed(seed: int, *purpose: object) -> int:
    """A 63-bit seed that depends only on the seed and the purpose, such as ("generate", "dp")."""
    digest = hashlib.sha256("/".join(map(str, (seed, *purpose))).encode()).digest()
    return int.from_bytes(digest[:8], "big") >> 1
