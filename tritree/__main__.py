"""``python -m tritree``."""

from tritree.cli import main

raise SystemExit(main())
