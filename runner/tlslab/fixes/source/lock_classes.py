"""Holds the endings by which a class of lock is known."""

MUTEXES = ("Lock", "Mutex", "allocate_lock")
LOCKS = (*MUTEXES, "Semaphore", "Condition")
