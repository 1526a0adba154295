"""The typed, structured IR: nodes, the op table, a builder, printer, verifier and interpreter."""
