"""What Prefect adds to the stages."""
