"""`python -m cfa_core`, and so `torchrun -m cfa_core`, is the `cfa` command."""

from cfa_core.cli import main

raise SystemExit(main())
