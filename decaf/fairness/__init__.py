"""The definitions, what a user asks for, and the paper's way to reach it."""
