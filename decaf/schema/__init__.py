"""Tables as the generator sees them: types, codes, roles and rules."""
