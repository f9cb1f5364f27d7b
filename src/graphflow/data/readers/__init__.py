"""Files and objects to `Contents`, one module per family of formats."""
