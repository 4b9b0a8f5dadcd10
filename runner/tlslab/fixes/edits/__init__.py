"""The steps that rules share. They know clients, pools and schedulers, where `source` knows only Python."""
