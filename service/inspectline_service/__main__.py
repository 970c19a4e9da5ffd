"""`python -m inspectline_service` is the `inspectline` command."""

from inspectline_service.cli import main

main()
