"""The stages of a release and their order, without Prefect."""
