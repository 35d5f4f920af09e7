"""Known trainers, which are asked for their figures. Each is named in site/sitecustomize.py."""
