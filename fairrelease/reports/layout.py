"""A release's tables in words: what a row of each belongs to, and how many rows each has."""

from collections.abc import Iterator

from fairrelease.auditing.findings import Statement
from fairrelease.catalog.manifest import Manifest, folder_of
from fairrelease.reports.wording import listed


def layout(manifest: Manifest) -> Iterator[Statement]:
    """Describe each table of a release that has histories. Of any other, say nothing."""
    if not manifest.source.has_histories:
        return
    for name in manifest.source.by_table:
        text = " ".join(filter(None, [joins(manifest, name), _sizes(manifest, name)]))
        if text:
            yield Statement(f"Table {name}" if name else "Main table", text)


def joins(manifest: Manifest, name: str) -> str:
    """Say whose a table's rows are, and in what order."""
    if table := manifest.source.tables.get(name):
        key = [own if own == its else f"{own} (there {its})" for own, its in table.key.items()]
        parent, order = table.parent or "the main table", table.order_by
        text = f"Each row belongs to the row of {parent} with the same {listed(key, len(key))}"
    elif manifest.source.is_panel:
        key, order = manifest.config["entity_key"], manifest.config.get("order_by", [])
        text = f"A made-up person's rows have the same {listed(key) or 'identifier'}"
    else:
        return ""
    return f"{text}." + f" Such rows are in order of {listed(order)}." * bool(order)


def _sizes(manifest: Manifest, name: str) -> str:
    sizes = []
    for definition, dataset in manifest.datasets.items():
        if name in dataset.by_table:
            n_rows, size = dataset.rows_in(name), ""
            if name and (n_parents := dataset.rows_in(manifest.source.tables[name].parent)):
                size = f" ({n_rows / n_parents:,.2f} per parent)"
            sizes.append(f"{n_rows:,}{size} in {folder_of(definition, name)}")
    return f"Rows: {'; '.join(sizes)}." * bool(sizes)
