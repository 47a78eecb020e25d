import sys

from deepphasecut.cli.main import main

sys.exit(main())
