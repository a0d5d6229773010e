"""Publishers for tests, some of which run in a process of their own so that it can be killed."""

import hashlib
import json
import multiprocessing
import os
import signal
import sys
import threading
import time
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

import pandas as pd

from fairrelease import FairreleaseError
from fairrelease.catalog.manifest import Dataset, File, Manifest
from fairrelease.catalog.publication import publish
from fairrelease.catalog.releases import Releases
from fairrelease.records import sha256
from fairrelease.storage import open_store
from fairrelease.storage.store import FolderStore

FIRST, SECOND = pd.DataFrame({"x": [1, 2]}), pd.DataFrame({"x": [3]})

# Children fork from a server that has imported the flow, which saves each some ten seconds.
_forks = multiprocessing.get_context("forkserver")
_forks.set_forkserver_preload(["fairrelease.flows.release", "fairrelease.storage.s3"])


def table_of(day):
    """Each day's is another, since a revocation reaches every release that has the same file."""
    return pd.DataFrame({"x": [day, 0, 0]})


def publish_table(releases, release_id, table, *, parts=1, **fields):
    """Publish a table as the dp dataset of a release, without training or auditing anything."""
    return publish_datasets(releases, release_id, {"dp": [table] * parts}, **fields)


def publish_datasets(releases, release_id, parts, *, day=1, **fields):
    """The same for the parts of several definitions. A child table's are under "dp-TABLE"."""
    datasets, contents = datasets_of(parts)
    defaults = {
        "name": "loans",
        "created_at": datetime(2026, 1, day, tzinfo=UTC),
        "config": {"seed": 0, "protected": ["sex"], "target": "approved", "favourable": ["yes"]},
        "source": {"fingerprint": "0" * 64, "rows": 5, "rows_without_target": 0, "columns": {}},
    }
    manifest = Manifest(release_id=release_id, datasets=datasets, **defaults | fields)
    return publish(releases, manifest, lambda file: contents[file.path])


def datasets_of(parts):
    """A manifest's `datasets`, and the bytes of each path."""
    datasets, contents = {}, {}
    for folder, tables in parts.items():
        (definition, _, child), files = folder.partition("-"), []
        for n, table in enumerate(tables):
            path = f"data/{folder}/part-{n:05}.parquet"
            data = contents[path] = table.to_parquet(index=False)
            files.append(
                {"path": path, "size": len(data), "sha256": sha256(data), "rows": len(table)}
            )
        if child:
            datasets[definition].tables[child] = list(map(File.model_validate, files))
            continue
        datasets[definition] = Dataset(
            seed=0,
            debiasing={"method": "repair", "changed_columns": ["approved"]},
            files=files,
            audit={"definition": definition},
        )
    return datasets, contents


def overwrite(releases, key, change):
    current = releases.store.read(key)
    assert releases.store.swap(key, current, change(current))


def drop_fields(releases, key, *fields):
    """Leave a record as a version that did not know these fields would have written it."""
    kept = {k: v for k, v in json.loads(releases.store.read(key)).items() if k not in fields}
    overwrite(releases, key, lambda _: json.dumps(kept).encode())


def just_before(releases, key, rival):
    """Let a rival act just before the next write of this key."""
    swap = releases.store.swap

    def interrupted(written, *contents):
        if written == key:
            releases.store.swap = swap
            rival()
        return swap(written, *contents)

    releases.store.swap = interrupted


def start(function, *arguments):
    child = _forks.Process(target=function, args=arguments, daemon=True)
    child.start()
    return child


def publish_second(releases):
    return publish_table(releases, "two", SECOND, day=2, parts=2, overrides=["forced"])


def die_publishing_second(location, moment):
    """The moments are before and after each write and, in a folder, halfway through it."""
    releases, moments = Releases(location), iter(range(moment, -1, -1))
    swap, write_bytes = releases.store.swap, Path.write_bytes

    def tick():
        if next(moments) == 0:
            os.kill(os.getpid(), signal.SIGKILL)

    def watched_swap(*arguments):
        tick()
        written = swap(*arguments)
        tick()
        return written

    def watched_write(path, data):
        write_bytes(path, data[: len(data) // 2])
        tick()
        return write_bytes(path, data)

    releases.store.swap, Path.write_bytes = watched_swap, watched_write
    publish_second(releases)


def die_holding_the_lock(location):
    with open_store(location).lock(lambda: None):
        os.kill(os.getpid(), signal.SIGKILL)


def run_until_it_writes(config, prefix):
    """Run a config, and be killed just after the first write of a key with this prefix."""
    swap = FolderStore.swap

    def fatal(store, key, *contents):
        written = swap(store, key, *contents)
        if key.startswith(prefix):
            os.kill(os.getpid(), signal.SIGKILL)
        return written

    FolderStore.swap = fatal
    run_command("run", config)


def publish_when_all_are_ready(location, day, barrier):
    releases = Releases(location)
    releases.store.check_writes()
    barrier.wait()
    publish_table(releases, f"r{day}", FIRST, day=day)


def barrier(parties):
    return _forks.Barrier(parties)


def run_command(*arguments):
    import pytest
    from one_gate import judge_by

    from fairrelease.cli import main

    judge_by(pytest.MonkeyPatch())
    sys.argv = ["fairrelease", *map(str, arguments)]
    main()


def run_prefect(environment, *arguments):
    from prefect.cli import app

    os.environ.update(environment)
    sys.argv = ["prefect", *map(str, arguments)]
    app()


def outlast_the_time_limit(hang):
    """Hang where no exception reaches: in a thread, or in native code. Or not at all."""
    from fairrelease.tasks import time_limit

    time_limit.GRACE_SECONDS = 0.5
    stuck = threading.Thread(target=threading.Event().wait if hang == "thread" else None)
    with suppress(FairreleaseError), time_limit.time_limit(0.1 / 3600, stuck.join):
        stuck.start()
        if hang == "native":
            hashlib.pbkdf2_hmac("sha512", b"", b"", 2**31 - 1)
        if hang != "nowhere":
            threading.Event().wait()
    time.sleep(1)
