"""What each command does. `cli` holds their arguments."""
