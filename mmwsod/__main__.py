import sys

from mmwsod.cli import main

sys.exit(main())
