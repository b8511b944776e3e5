"""The Python contenders. Each module is a program that performs one trial."""
