"""The rule that accepts or refuses a method's best person."""
