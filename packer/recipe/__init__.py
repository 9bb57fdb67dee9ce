"""From a recipe's YAML to frozen values."""
