"""The steps of `augment`, and the plan that they make."""
