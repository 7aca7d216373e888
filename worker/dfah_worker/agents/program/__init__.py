"""A program in any language, whose model calls pass through a gateway on loopback."""
