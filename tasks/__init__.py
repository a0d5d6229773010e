"""One thin Prefect task for each stage: load, call the library, save, log."""
