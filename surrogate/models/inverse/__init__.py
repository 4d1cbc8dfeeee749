"""The paper's models that map a spectrum to its parameters."""
