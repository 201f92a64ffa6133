"""`python -m sasvkit`, which is also how torchrun starts it."""

from sasvkit.cli import main

main()
