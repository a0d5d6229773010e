"""Tables as the generator sees them: types, encoders, constraints and transforms."""
