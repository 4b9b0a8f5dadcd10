"""The parts of the watcher `leaks`: what a process has, and who made and keeps what it gains."""
