"""What a release is, without Prefect."""
