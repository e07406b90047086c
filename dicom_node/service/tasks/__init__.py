"""What an operator or a researcher asks for, each run to its end."""
