"""`python -m orsa_gym`, for launchers that take a module."""

import sys

from orsa_gym.cli.main import main

sys.exit(main())
