"""`Run`: its options, its config, and closing it when the interpreter exits."""
