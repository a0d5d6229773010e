"""Python runs this as it starts, in each process that a test starts."""

import atexit
import gc

gc.set_threshold(100_000)  # the default spends a fifth of the imports on looking for cycles
atexit.register(gc.freeze)  # and a second more on the way out
