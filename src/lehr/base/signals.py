"""The signals by which a scheduler or a closing terminal asks a program to end."""

import signal

# Windows has no SIGHUP.
STOP_SIGNALS = tuple(getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name))
